"""The forms of a victim's name. Light enough to import for reading a grid."""

import re

URL = re.compile("https?://", re.IGNORECASE)
IN_FILE = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
NAMED = re.compile(r"(?P<name>[^=/:\\]+)=(?P<source>.+)")
