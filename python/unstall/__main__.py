import os
import signal
import sys

from unstall import program

# Python ignores these, and the recorded program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(program(), ["unstall", *sys.argv[1:]])
