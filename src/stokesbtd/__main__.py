"""`python -m stokesbtd` is the command line."""

from stokesbtd.cli.main import main

raise SystemExit(main())
