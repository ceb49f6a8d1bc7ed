"""Every release's spellings, brought to one canonical form: release 22's generic form."""

from importlib import import_module
from pkgutil import iter_modules

from tosaref.releases.canonical import canonical, newest_fitting
from tosaref.releases.registry import NEWEST

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)

__all__ = ["NEWEST", "canonical", "newest_fitting"]
