import sys

from pallas_sim._cli import main

sys.exit(main())
