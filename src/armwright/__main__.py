import sys

from armwright.cli.main import main

sys.exit(main())
