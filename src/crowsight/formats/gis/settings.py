"""What a user may have to say about map layers. Importing this needs no geographic library."""

from dataclasses import dataclass

from crowsight.core.settings import check_settings, setting


@dataclass(frozen=True, kw_only=True)
class LayerSettings:
    layer: str | None = setting(None, "Map labels: the layer that holds them, where there are several.", metavar="NAME")
    class_column: str | None = setting(None, "Map labels: the column of classes, or none.", metavar="NAME")
    point_size: float | None = setting(
        None, "Map labels: the side in metres of the box round each point.", between=(1e-3, 1e5), metavar="METRES"
    )
    labelled_area: str | None = setting(
        None, "Map labels: the polygons inside which all objects were labelled, or none.", metavar="FILE|LAYER"
    )

    def __post_init__(self) -> None:
        check_settings(self)
