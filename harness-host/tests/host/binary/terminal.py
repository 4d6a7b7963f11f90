"""Runs a program in a terminal of its own, whose keys and screen are standard input and output.

SIGTERM is passed on. It exits as the program does, and says if the terminal's mode is as it was.
"""

import fcntl
import os
import select
import signal
import subprocess
import sys
import termios

screen, terminal = os.openpty()
mode = termios.tcgetattr(screen)
program = subprocess.Popen(
    sys.argv[1:],
    stdin=terminal,
    stdout=terminal,
    stderr=terminal,
    start_new_session=True,
    preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
)
os.close(terminal)
signal.signal(signal.SIGTERM, lambda *_: program.terminate())

routes = {0: screen, screen: 1}
while screen in routes:
    for source in select.select(list(routes), [], [])[0]:
        try:
            data = os.read(source, 4096)
        except OSError:
            data = b""
        if data:
            os.write(routes[source], data)
        else:
            del routes[source]

code = program.wait()
print("restored" if termios.tcgetattr(screen) == mode else "changed", file=sys.stderr)
sys.exit(code)
