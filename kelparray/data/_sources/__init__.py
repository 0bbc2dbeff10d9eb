"""What a dataset is to the loader, and the kinds that are plain arrays or users' objects."""

from .adapt import as_source as as_source, random_split as random_split
from .arrays import (
    ArrayRows as ArrayRows,
    Arrays as Arrays,
    block_rows as block_rows,
    gather as gather,
)
from .cache import cached_file as cached_file
from .origins import origins as origins
from .source import (
    Failures as Failures,
    Field as Field,
    Folder as Folder,
    Keyed as Keyed,
    Sample as Sample,
    Source as Source,
    Unlike as Unlike,
    allocate as allocate,
    as_value as as_value,
    checksum as checksum,
    real_paths as real_paths,
    unlike as unlike,
)
from .stored import InFile as InFile, Stored as Stored, inflate as inflate
