from oryxnb.cli.main import main

raise SystemExit(main())
