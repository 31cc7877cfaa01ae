"""IPython's shell, on a session's namespace. Importing this module starts it.

It takes ipykernel's place. It makes no file, thread or socket until a magic needs one, so that it
runs in wasm too, and it leaves errors for the runner to report.
"""

import builtins
import contextlib
import functools
import os
import sys
import traceback
import warnings
from collections.abc import Coroutine, Iterator
from types import CodeType
from typing import Any

import IPython
from IPython.core import interactiveshell, page
from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.extensions import BUILTINS_EXTS, ExtensionManager
from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.macro import Macro
from IPython.core.profiledir import ProfileDir
from IPython.display import display
from IPython.utils.text import LSString, SList
from traitlets import Type, default

from rung_cell import failure, history, notebook, runner
from rung_cell.ipython_display import Formatter, Publisher, ValueHook
from rung_cell.ipython_history import SessionHistory
from rung_cell.ipython_magics import SandboxMagics
from rung_cell.runner import FUTURE_FLAGS, State

LAST_VALUES = ("_", "__", "___")
# IPython's own would refuse descriptors, and would not end the cell.
LEFT_TO_PYTHON = ("exit", "quit", "open")


class Compiler(CachingCompiler):
    """Names a cell as the runner does, and shares the runner's `__future__` flags."""

    # The name for the next source that is cached. A cell within a cell has IPython's.
    next_name: str | None = None

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        name, self.next_name = self.next_name, None
        return name or str(super().get_code_name(raw_code, transformed_code, number))

    def __call__(self, *args: Any, **options: Any) -> Any:
        code = super().__call__(*args, **options)
        if State.note_code:
            State.note_code(code)
        return code


class Extensions(ExtensionManager):
    def load_extension(self, module_str: str) -> object:
        """IPython's own extensions come first: the job's script may be called `autoreload.py`."""
        if module_str in BUILTINS_EXTS:
            BUILTINS_EXTS[module_str] = True
            module_str = f"IPython.extensions.{module_str}"
        return super().load_extension(module_str)


class Shell(InteractiveShell):
    compiler_class = Type(Compiler)
    display_pub_class = Type(Publisher)
    displayhook_class = Type(ValueHook)

    display = staticmethod(display)
    package_folder = os.path.dirname(IPython.__file__) + "/"
    # The exception that has ended the running cell.
    failure: BaseException | None = None
    # matplotlib-inline's settings, once there has been a figure.
    inline_backend: Any = None
    # What magics store: in memory, until `open_profile`.
    db: Any = None

    def __init__(self, **options: Any) -> None:
        main = type(sys)("__main__")
        super().__init__(user_module=main, colors="nocolor", **options)

    # What the runner calls.

    def must_run(self, text: str) -> bool:
        """Whether IPython would do more with a cell than run it as Python."""
        if self.ast_transformers or self.input_transformers_post or self.custom_exceptions:
            return True
        if self.autocall or self.call_pdb or self.ast_node_interactivity != "last_expr":
            return True
        if self._usual != self._customisable():
            return True
        word, _, rest = text.strip().partition(" ")
        if word in self.user_ns:
            return isinstance(self.user_ns[word], Macro)
        return "\n" not in rest and word in self.magics_manager.magics["line"]

    def run_notebook_cell(self, text: str) -> None:
        """Runs a cell as ipykernel would, and raises what has ended it."""
        self._begin_cell()
        self.compile.next_name = history.current_filename()
        transformed, error = text, None
        try:
            transformed = self.transform_cell(text)
        except Exception:
            error = sys.exc_info()
        options = {"transformed_cell": transformed, "preprocessing_exc_tuple": error}
        result = None
        try:
            running = self._run_cell_async(text, options)
            if self.should_run_async(text, **options):
                result = self.loop_runner(running)
            else:
                result = _run_without_loop(running)
        finally:
            self.compile.next_name = None
            State.future_flags |= self.compile.flags & FUTURE_FLAGS
            self._end_cell(result)
        self._raise_failure()

    def run_plain_cell(self, text: str, codes: list[CodeType]) -> None:
        """Has the runner run a cell, with IPython's history and events around it."""
        self._begin_cell()
        number = history.Latest.number
        result = ExecutionResult(ExecutionInfo(text, True, False, True, None))
        result.execution_count = number
        self.execution_count = number + 1
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", result.info)
        self.history_manager.store_inputs(number, text)
        try:
            result.result = runner.execute(codes, self.user_ns)
            self.displayhook(result.result)
        except BaseException as error:
            result.error_in_exec = error
            _remember(error)
            raise
        finally:
            self.last_execution_succeeded = result.success
            self.last_execution_result = result
            self._end_cell(result)
        self._raise_failure()

    def show_value(self, value: object) -> None:
        """Reports the value of the cell during which the shell has started."""
        self.displayhook(value)
        self._raise_failure()

    def styled_traceback(self, error: BaseException) -> str | None:
        """IPython's traceback, if `%xmode` has asked for one."""
        if self.InteractiveTB.mode == "Context":
            return None
        lines = self.InteractiveTB.structured_traceback(
            type(error), error, error.__traceback__, tb_offset=0
        )
        return str(self.InteractiveTB.stb2text(lines)).rstrip("\n") + "\n"

    def offer_names(self) -> None:
        """Gives the job `In`, `Out`, `_` and the like, but for the names that it has taken."""
        latest = [*reversed(history.outputs.values()), "", "", ""]
        # IPython leaves `_` alone while there is a built-in one, which may be gettext's.
        last = vars(builtins).get("_")
        if last is not None and (last is latest[0] or not callable(last)):
            latest[0] = vars(builtins).pop("_")
        with self._sparing_variables():
            self.init_user_ns()
            self.history_manager.go_to(len(history.inputs))
            self.push({f"_{n}": value for n, value in history.outputs.items()}, interactive=False)
            for name, value in zip(LAST_VALUES, latest, strict=False):
                setattr(self.displayhook, name, value)
                self.push({name: value}, interactive=False)

    def withdraw_names(self) -> None:
        """Leaves only the job's own variables in its namespace, for a climb."""
        for name, value in self.user_ns_hidden.items():
            if name in self.user_ns and self.user_ns[name] is value:
                del self.user_ns[name]
        self.user_ns.pop("__builtin__", None)
        for name in "last_exc", "last_type", "last_value", "last_traceback":
            vars(sys).pop(name, None)
        vars(builtins).update(display=runner.display)
        for name in "get_ipython", "__IPYTHON__":
            vars(builtins).pop(name, None)

    def module_times(self) -> dict[str, float]:
        """Where `%autoreload` keeps the time of each module's file, as it was when last loaded."""
        magics = self.magics_manager.registry.get("AutoreloadMagics")
        return magics._reloader.modules_mtimes if magics else {}

    def configure_figures(self) -> None:
        """Has figures drawn as `%config InlineBackend` says."""
        if self.inline_backend is None:
            from matplotlib_inline.backend_inline import configure_inline_support
            from matplotlib_inline.config import InlineBackend

            # plots.py is the back end, and only the formats are matplotlib-inline's.
            configure_inline_support(self, "agg")
            self.inline_backend = InlineBackend.instance()

    def closes_figures(self) -> bool:
        return self.inline_backend is None or bool(self.inline_backend.close_figures)

    def open_profile(self) -> None:
        """Moves what magics store from memory to IPython's profile, which this makes."""
        from IPython.external.pickleshare import PickleShareDB

        stored = self.db
        self.db = PickleShareDB(os.path.join(self.profile_dir.location, "db"))
        self.db.update(stored)

    # What IPython leaves to a front end.

    def init_ipython_dir(self, ipython_dir: object) -> None:
        """The folder is made at its first use."""

    def init_profile_dir(self, profile_dir: object) -> None:
        """The folder is made at its first use."""

    @default("ipython_dir")
    def _make_ipython_dir(self) -> str:
        from IPython.paths import get_ipython_dir

        return str(get_ipython_dir())

    @default("profile_dir")
    def _make_profile_dir(self) -> Any:
        return ProfileDir.create_profile_dir_by_name(self.ipython_dir, "default")

    def init_virtualenv(self) -> None:
        """The job's path stays as it is."""

    def init_sys_modules(self) -> None:
        """The job's `__main__` stays as it is."""

    def init_prompts(self) -> None:
        """There are none."""

    def init_completer(self) -> None:
        """Nobody types."""

    def init_pushd_popd_magic(self) -> None:
        self.home_dir = os.path.expanduser("~")
        self.dir_stack: list[str] = []

    def init_history(self) -> None:
        self.history_manager = SessionHistory(self)
        self.configurables.append(self.history_manager)
        self.db = {}

    def init_user_ns(self) -> None:
        super().init_user_ns()
        for name in LEFT_TO_PYTHON:
            self.user_ns.pop(name, None)
            self.user_ns_hidden.pop(name, None)

    def init_builtins(self) -> None:
        super().init_builtins()
        self.builtin_trap.auto_builtins.clear()
        vars(builtins).update(get_ipython=get_ipython)

    def init_hooks(self) -> None:
        super().init_hooks()
        self.set_hook("show_in_pager", page.as_hook(_print_page), 90)

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_magics(self) -> None:
        super().init_magics()
        self.register_magics(SandboxMagics)
        # IPython imports a magic at its first use. An older release has imported them all by now.
        if load := getattr(self.magics_manager, "load_lazy", None):
            self.magics_manager.load_lazy = functools.partial(notebook.without_job_modules, load)

    def init_extension_manager(self) -> None:
        self.extension_manager = Extensions(shell=self, parent=self)
        self.configurables.append(self.extension_manager)

    def init_alias(self) -> None:
        super().init_alias()
        for name, command in self.alias_manager.aliases:
            if " --color" in command:
                self.alias_manager.define_alias(name, command.replace(" --color", ""))

    def reset(self, *args: object, **options: object) -> None:
        """Leaves the caller's tools, which the job could not define again."""
        tools = {name: it for name, it in self.user_ns.items() if _is_of_tools(it)}
        super().reset(*args, **options)
        self.user_ns.update(tools)

    def atexit_operations(self) -> None:
        """Python ends the job's variables, and there is no history to save."""

    def ask_exit(self) -> None:
        sys.exit()

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no screen."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        """Figures are outputs whichever back end is asked for, so nothing need be imported."""
        return None, "inline"

    def set_next_input(self, s: str, replace: bool = False) -> None:
        """Prints what `%load` or `%recall` would have put in a new cell."""
        _print_page(s)

    def system(self, cmd: str) -> None:
        from rung_cell import commands

        command = self.var_expand(cmd, depth=1)
        self._note_exit(commands.run(command), command)

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        from rung_cell import commands

        command = self.var_expand(cmd, depth=depth + 1)
        status, output = commands.capture(command)
        self._note_exit(status, command)
        return SList(output.splitlines()) if split else LSString(output)

    def showtraceback(self, exc_tuple: Any = None, *args: object, **options: object) -> None:
        """Keeps for the runner an exception that has ended the job's code, and prints any other."""
        error = (exc_tuple or sys.exc_info())[1] or getattr(sys, "last_value", None)
        if error is None:
            print("No traceback available to show.", file=sys.stderr)
            return
        _remember(error)
        has_ended_code = sys._getframe(1).f_globals is vars(interactiveshell)
        if has_ended_code or isinstance(error, KeyboardInterrupt) or self.displayhook.is_active:
            self._fail(error)
        else:
            self._print_traceback(error)
        if self.call_pdb:
            self.debugger(force=True)

    def showsyntaxerror(self, *args: object, **options: object) -> None:
        error = sys.exc_info()[1]
        assert error is not None
        _remember(error)
        self._fail(error)

    def _format_exception_for_storage(self, exception: BaseException, *args: object) -> object:
        """IPython's own traceback takes long to make, and only `%notebook` would read this one."""
        lines = traceback.format_exception_only(exception)
        return {"ename": type(exception).__name__, "evalue": lines[-1], "traceback": lines}

    # The rest.

    def attach(self, main: Any) -> None:
        """Moves the shell from the namespace that it was made with to the job's."""
        self.init_create_namespaces(user_module=main)
        self.execution_count = history.Latest.number + 1
        self.loop_runner = _run_in_loop
        self._usual = self._customisable()
        self.events.register("post_execute", _show_figures)
        warnings.filterwarnings("ignore", "To exit: use 'exit'")
        self.offer_names()

    def _customisable(self) -> tuple[object, ...]:
        manager = self.input_transformer_manager
        transforms = [*manager.cleanup_transforms, *manager.line_transforms]
        return transforms, self.loop_runner, self.logger.log_active

    @contextlib.contextmanager
    def _sparing_variables(self) -> Iterator[None]:
        hidden = self.user_ns_hidden
        own = {
            name: value
            for name, value in self.user_ns.items()
            if name not in hidden or hidden[name] is not value
        }
        yield
        self.user_ns.update(own)

    def _begin_cell(self) -> None:
        number = history.Latest.number
        self.history_manager.go_to(number)
        self.execution_count = number
        self.compile.flags |= State.future_flags
        self.displayhook.unlisted = None
        self.failure = None

    async def _run_cell_async(self, text: str, options: dict[str, Any]) -> Any:
        result = await self.run_cell_async(text, store_history=True, **options)
        if type(self.failure).__name__ == "CancelledError":
            # The loop cancels an interrupted cell, and must see that end it.
            self._raise_failure()
        return result

    def _end_cell(self, result: Any) -> None:
        self.events.trigger("post_execute")
        self.events.trigger("post_run_cell", result)

    def _fail(self, error: BaseException) -> None:
        if self.failure is not None and self.failure is not error:
            self._print_traceback(self.failure)
        self.failure = error

    def _raise_failure(self) -> None:
        error, self.failure = self.failure, None
        if isinstance(error, UsageError):
            raise error.with_traceback(None) from None
        if error is not None:
            raise error

    def _print_traceback(self, error: BaseException) -> None:
        failure.hide_own_frames(error)
        sys.stderr.write(self.styled_traceback(error) or "".join(traceback.format_exception(error)))

    def _note_exit(self, status: int, command: str) -> None:
        self.push({"_exit_code": status}, interactive=False)
        if status != 0 and getattr(self, "system_raise_on_error", False):
            from subprocess import CalledProcessError

            raise CalledProcessError(status, command)


def _is_of_tools(value: object) -> bool:
    tools = sys.modules.get("rung_cell.tools")
    return tools is not None and (type(value) is tools.Tool or value is tools.ToolError)


def _remember(error: BaseException) -> None:
    """Keeps an exception for `%tb` and `%debug`."""
    vars(sys).update(
        last_exc=error, last_type=type(error), last_value=error, last_traceback=error.__traceback__
    )


def _run_in_loop(coroutine: Coroutine[Any, Any, object]) -> object:
    from rung_cell import event_loop

    return event_loop.run(coroutine)


def _run_without_loop(coroutine: Coroutine[Any, Any, object]) -> object:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("the cell awaits, and %autoawait is off")


def _print_page(page: str | dict[str, str], start: int = 0, screen_lines: int = 0) -> None:
    text = page["text/plain"] if isinstance(page, dict) else page
    print(text.removesuffix("\n"))


def _show_figures() -> None:
    if "matplotlib.pyplot" in sys.modules:
        from rung_cell import plots

        plots.show_the_rest()


# A variable that holds the shell climbs by this name.
shell = Shell.instance()
shell.attach(notebook.Session.main)
State.shell = shell
