"""The tools that Crowsight is measured against. Importing this package switches their analytics off."""

import os
import tempfile

os.environ["YOLO_OFFLINE"] = "1"
os.environ["YOLO_AUTOINSTALL"] = "0"
os.environ["YOLO_CONFIG_DIR"] = tempfile.mkdtemp(prefix="ultralytics-settings-")
# Left alone, Ultralytics keeps one core free, which on two cores halves its speed.
os.environ["OMP_NUM_THREADS"] = str(os.cpu_count())
