"""Options for a sandbox that has no folder of the caller's to work in."""

from ._types import Options


def temporary_unless_placed(options: Options) -> Options:
    is_placed = any(options.get(key) for key in ("project", "workspace", "instance"))
    return options if is_placed else {"temporary": True, **options}
