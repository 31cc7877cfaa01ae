"""A bash context. README.md gives the protocol.

One bash reads a few commands for each cell from a pipe, and sources the cell from a nameless file.
Only leaving stops it at any depth, so an interrupt ends it as `exit` and `set -e` do. It writes its
state down as it leaves, and the next bash starts from that.
"""

import sys

# The working directory may hold modules with the names of these.
del sys.path[0]

import fcntl  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import select  # noqa: E402
import signal  # noqa: E402

MARK = b"\0" + sys.argv[1].encode()


def for_bash(descriptor: int) -> int:
    """An inheritable copy, out of the way of a script's own descriptors."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD, 200)


def nameless_file() -> int:
    path = f"/tmp/rung-{os.urandom(8).hex()}"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return descriptor


CELL, STATE = for_bash(nameless_file()), for_bash(nameless_file())
STATUSES, _writer = os.pipe()
STATUS = for_bash(_writer)
SIGNALS, WAKER = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

START = f"""\
trap '' INT
shopt -s expand_aliases
__rung_save() {{
    trap '' INT
    set +e
    shopt -p
    mapfile -t __rung_names < <(compgen -v)
    for __rung_name in "${{__rung_names[@]}}"; do
        case $__rung_name in
        BASH | BASH_[!E]* | BASHPID | EPOCH* | FUNCNAME | LINENO | *RANDOM | SECONDS) ;;
        __rung_name* | _ | DIRSTACK | GROUPS | HISTCMD | PIPESTATUS | SHLVL) ;;
        *) declare -p "$__rung_name" ;;
        esac
    done
    declare -f
    alias -p
    umask -p
    printf 'builtin cd %q; OLDPWD=%q\\n' "$PWD" "${{OLDPWD-}}"
    set +o
}} >|/dev/fd/{STATE} 2>/dev/null
{{ . /dev/fd/{STATE}; eval "${{__rung_undo-}}"; trap __rung_save EXIT; : >|/dev/fd/{STATE}; }} 2>&-
"""
BEFORE = "{ __rung_undo=; %s trap '{ __rung_save; exit 130; } 2>&-' INT; } 2>&-\n"
# A line of its own, since bash drops the rest of a line after some errors.
RUN = f"\\builtin . /dev/fd/{CELL} </dev/null\n"
AFTER = f"""\
{{ __rung_status=$?; trap '' INT; set +e; eval "$__rung_undo"; __rung_undo=
\\builtin echo $__rung_status >&{STATUS}; }} 2>&-
"""


class Bash:
    def __init__(self) -> None:
        reader, self.commands = os.pipe()
        self.pid = os.posix_spawnp(
            "bash",
            ["bash"],
            {} if os.fstat(STATE).st_size else os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)],
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
        )
        os.close(reader)
        self.ending: int | None = None
        self.tell(START)

    def tell(self, commands: str) -> None:
        try:
            send(self.commands, commands.encode("utf-8", "replace"))
        except BrokenPipeError:
            pass

    def has_ended(self) -> bool:
        if self.ending is None and (found := os.waitpid(self.pid, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(found[1])
            self.ending = code if code >= 0 else 128 - code
            os.close(self.commands)
            if not os.fstat(STATE).st_size:
                send(2, b"rung: bash ended, and its variables and functions are lost\n")
        return self.ending is not None

    def run(self, code: str, env: dict[str, str]) -> tuple[int, bool]:
        """Gives the status, and whether an interrupt came."""
        os.ftruncate(CELL, 0)
        os.pwrite(CELL, code.encode("utf-8", "replace") + b"\n", 0)
        take(SIGNALS)
        self.tell(BEFORE % "".join(map(setting, env, env.values())) + RUN + AFTER)
        signals = status = b""
        while not status and not self.has_ended():
            select.select([STATUSES, SIGNALS], [], [])
            status = take(STATUSES)
            signals += take(SIGNALS)
        status = status or take(STATUSES)
        return int(status or self.ending or 0), signal.SIGINT in signals + take(SIGNALS)


def setting(name: str, value: str) -> str:
    quoted = value.replace("'", "'\\''")
    undo = f'"unset -v {name}; ${{{name}+${{{name}@A}}}}"'
    return f"__rung_undo+={undo}$'\\n'; export {name}='{quoted}'; "


def take(descriptor: int) -> bytes:
    return os.read(descriptor, 1 << 16) if select.select([descriptor], [], [], 0)[0] else b""


def send(descriptor: int, data: bytes) -> None:
    os.set_blocking(descriptor, True)
    while data:
        data = data[os.write(descriptor, data) :]


def answer(name: str | None, message: str = "") -> None:
    error = name and {"name": name, "message": message, "traceback": ""}
    send(2, MARK + b"\n")
    send(1, MARK + json.dumps({"value": None, "outputs": [], "error": error}).encode() + b"\n")


def main() -> None:
    # Not SIG_IGN, which bash would inherit and could not undo.
    for number in signal.SIGINT, signal.SIGCHLD:
        signal.signal(number, lambda *arguments: None)
    signal.set_wakeup_fd(WAKER, warn_on_full_buffer=False)
    bash = None
    sandbox = "".join(sys.argv[2:])
    for line in sys.stdin.buffer:
        cell = json.loads(line)
        env = cell.get("env") or {}
        if bad := [name for name in env if not (name.isascii() and name.isidentifier())]:
            answer("ValueError", f"bash cannot have a variable named {bad[0]!r}")
            continue
        if bash is None or bash.has_ended():
            bash = Bash()
        if cell.get("sandbox", sandbox) != sandbox:
            # Each copy of a sandbox draws numbers of its own.
            sandbox = cell["sandbox"]
            bash.tell(f"{{ RANDOM={int.from_bytes(os.urandom(4))}; }} 2>&-\n")
        status, was_interrupted = bash.run(cell["code"], env)
        if status and was_interrupted:
            answer("KeyboardInterrupt")
        else:
            answer("ExitStatus" if status else None, f"the cell ended with status {status}")


main()
