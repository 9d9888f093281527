"""Limits on label files, far above real use: COCO's training labels are 450 MB, DOTA's scenes 29,200 px wide."""

MAX_FILE_BYTES = 4 * 2**30
"""A JSON or CSV file, which may hold a whole dataset."""
MAX_XML_BYTES = 2**30
MAX_IMAGE_LABELS_BYTES = 128 * 2**20
"""A text or XML file with the labels of one image."""
MAX_CONFIG_BYTES = 4 * 2**20
"""`data.yaml`, `obj.data` or a list of class names."""
MAX_NESTING = 64
MAX_FILES = 20_000_000
MAX_FOLDER_DEPTH = 32
MAX_SIDE = 1_000_000
"""Of an image, as the labels state it, in pixels."""
MAX_PIXELS = 40_000_000_000
MAX_COORDINATE = 100 * MAX_SIDE
MAX_UNNAMED_CLASSES = 2000
"""Numbers without a name are classes too, so one stray number must not make a hundred thousand of them."""
