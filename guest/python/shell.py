"""The runner of a bash context. It takes requests as main.py does, and imports nothing of rung's.

One bash reads a few commands for each cell from a pipe, and sources the cell from a nameless file.
Only exiting stops bash at any depth, so an interrupt ends it as `exit` and `set -e` do. It writes
its state down as it exits, and the next bash starts from that.
"""

import fcntl
import os
import select
import signal

INTERRUPTED = 130


def for_bash(descriptor: int) -> int:
    """Returns an inheritable copy, out of the way of a script's own descriptors."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD, 200)


def take_from_agent(descriptor: int) -> int:
    """Moves one of the agent's descriptors to where bash does not inherit it."""
    copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 10)
    os.close(descriptor)
    return copy


def nameless_file() -> int:
    path = f"/tmp/rung-{os.urandom(8).hex()}"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return descriptor


REQUESTS = take_from_agent(3)
REPORT = take_from_agent(4)
CELL = for_bash(nameless_file())
STATE = for_bash(nameless_file())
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

    def run(self, code: bytes, env: dict[str, str]) -> tuple[int, bool]:
        """Returns the status, and whether an interrupt came."""
        os.ftruncate(CELL, 0)
        os.pwrite(CELL, code + b"\n", 0)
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


def parse(data: bytes) -> dict[bytes, list[bytes]]:
    """Returns the values of each key. rung_cell/records.py describes the format."""
    records: dict[bytes, list[bytes]] = {}
    position = 0
    while position < len(data):
        start = data.index(b"\n", position) + 1
        key, length = data[position:start].split()
        position = start + int(length)
        records.setdefault(key, []).append(data[start:position])
    return records


def report_error(name: str, message: str) -> None:
    for key, text in (b"error_name", name.encode()), (b"error_message", message.encode()):
        send(REPORT, b"%s %d\n%s" % (key, len(text), text))


def serve(bash: Bash, records: dict[bytes, list[bytes]]) -> int:
    """Runs a cell, and returns its status."""
    variables = (variable.decode("utf-8", "replace") for variable in records.get(b"local", []))
    env = dict(variable.partition("=")[::2] for variable in variables)
    # Each copy of a sandbox draws numbers of its own.
    if any(records.get(b"woken", [])):
        bash.tell(f"{{ RANDOM={int.from_bytes(os.urandom(4), 'little')}; }} 2>&-\n")
    for name in env:
        if not (name.isascii() and name.isidentifier()):
            report_error("ValueError", f"bash cannot have a variable named {name!r}")
            return 1
    status, was_interrupted = bash.run(b"".join(records.get(b"source", [])), env)
    if status and was_interrupted:
        report_error("KeyboardInterrupt", "")
        return INTERRUPTED
    return status


def main() -> None:
    # Not SIG_IGN, which bash would inherit and could not undo.
    for number in signal.SIGINT, signal.SIGCHLD:
        signal.signal(number, lambda *arguments: None)
    signal.set_wakeup_fd(WAKER, warn_on_full_buffer=False)
    bash = None
    with open(REQUESTS, "rb") as requests:
        while length := requests.read(4):
            records = parse(requests.read(int.from_bytes(length, "little")))
            if records.get(b"action") == [b"close"]:
                return
            if bash is None or bash.has_ended():
                bash = Bash()
            send(REQUESTS, bytes([serve(bash, records)]))


main()
