"""Where the results of a raster's windows may outlast the process."""

from crowsight.core.boxes import Boxes


class WindowStore:
    """Keeps nothing; a job overrides both methods. Windows are numbered from 0 to `count`."""

    def recall(self, index: int, count: int) -> Boxes | None:
        return None

    def keep(self, index: int, count: int, boxes: Boxes) -> None:
        pass
