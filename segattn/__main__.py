import sys

from segattn.cli import main

sys.exit(main())
