import sys

from tosaref.cli import main

sys.exit(main())
