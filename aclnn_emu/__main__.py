import sys

from aclnn_emu._cli.main import main

sys.exit(main())
