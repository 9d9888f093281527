"""What a subset keeps."""

from dataclasses import dataclass
from math import inf

from crowsight.analysis.classes import PEDESTRIAN_VEHICLE
from crowsight.core.errors import CrowsightError
from crowsight.core.settings import check_settings, setting


@dataclass(frozen=True, kw_only=True)
class SubsetSettings:
    """The filters apply in the order of these fields."""

    rename: list[str] | None = setting(
        None,
        f"Rename or merge classes: van=car,bus=car. `{PEDESTRIAN_VEHICLE}` merges VisDrone's ten into two.",
        metavar="OLD=NEW",
    )
    classes: list[str] | None = setting(None, "Keep only these classes: person,car.", metavar="NAMES")
    classes_of: str | None = setting(None, "Keep only the classes that this other dataset has too.", metavar="DATA")
    drop_empty: bool = setting(False, "Leave out images without objects.")
    smaller_than: float | None = setting(
        None, "Keep images whose objects each cover less than this share of it.", between=(0, 1), metavar="F"
    )
    larger_than: float | None = setting(
        None, "Keep images whose objects each cover more than this share of it.", between=(0, 1), metavar="F"
    )
    by_object: bool = setting(False, "Keep images with any object of that size; the others become ignore regions.")
    balance: bool = setting(False, "Even out the classes in each split; surplus objects become ignore regions.")
    balance_ratio: float = setting(
        1.0, "With --balance, the most objects of a class for each of the rarest.", between=(1, inf), metavar="F"
    )
    max_images: int | None = setting(
        None, "Keep this many images at most, shared among the splits.", between=(1, inf), metavar="N"
    )
    seed: int = setting(0, "Seed of every random choice.", between=(0, inf), metavar="S")

    def __post_init__(self) -> None:
        check_settings(self)
        if self.balance_ratio != 1 and not self.balance:
            raise CrowsightError("--balance-ratio has no effect without --balance. Add it.")
        if self.by_object and not self.limits_size:
            raise CrowsightError("--by-object has no effect without --smaller-than or --larger-than. Add one.")

    @property
    def limits_size(self) -> bool:
        return self.smaller_than is not None or self.larger_than is not None
