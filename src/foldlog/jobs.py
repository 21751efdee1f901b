"""How one plain, blocking implementation serves async callers too.

The engine is synchronous. An async verb runs it in a thread (`off_loop`). A model call is a future (`call`), running
on the caller's event loop when there is one, because async clients belong to the loop that made them. Wherever the
engine blocks it uses `wait`, which wakes when the async caller is cancelled, so the thread unwinds as any other would.
"""

import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

T = TypeVar("T")
_LOOP_CHECK_SECONDS = 0.5  # a loop that closes tells nobody


class Cancelled(BaseException):
    """Raised in a thread whose work is no longer wanted. Never leaves foldlog."""


class _Current(threading.local):
    loop: "AbstractEventLoop | None" = None
    stop: "Future[None] | None" = None


_current = _Current()
_own_loop: "tuple[AbstractEventLoop, threading.Thread] | None" = None
_own_loop_lock = threading.Lock()


async def off_loop(work: Callable[[], T]) -> T:
    """Run blocking work in a thread. Cancelling interrupts its next `wait`, and returns once it has unwound."""
    import asyncio
    from concurrent.futures import Future

    import anyio.to_thread

    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:  # trio
        loop = None
    stop: Future[None] = Future()
    running = threading.Lock()

    def run() -> Any:
        with running:
            return None if stop.done() else _run_as(loop, stop, work)

    # Its own limiter, so that conversations waiting for summaries cannot use up the threads that others need.
    try:
        result: T = await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
    except anyio.get_cancelled_exc_class():
        stop.set_result(None)
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(running.acquire, limiter=anyio.CapacityLimiter(1))
        running.release()
        raise
    return result


class Job:
    """Blocking work on a thread of its own, which never keeps the process alive."""

    def __init__(self, work: Callable[[], Any]) -> None:
        from concurrent.futures import Future

        self.future: Future[Any] = Future()
        self._stop: Future[None] = Future()
        threading.Thread(target=self._run, args=(_current.loop, work), name="foldlog-job", daemon=True).start()

    def _run(self, loop: "AbstractEventLoop | None", work: Callable[[], Any]) -> None:
        try:
            self.future.set_result(_run_as(loop, self._stop, work))
        except BaseException as error:
            self.future.set_exception(error)

    def cancel(self) -> None:
        """Returns once the work has unwound."""
        if not self._stop.done():
            self._stop.set_result(None)
        self.future.exception()


def call(function: Callable[[Any], T | Awaitable[T]], argument: Any, timeout: float) -> T:
    """Call a sync or async function. Giving up cancels an async one; a sync one can only be left to finish."""
    import asyncio
    import inspect

    job = Job(lambda: function(argument))
    try:
        if not wait(job.future, timeout):
            raise TimeoutError
    except BaseException:
        job.future.add_done_callback(_close_unawaited)
        raise
    result = job.future.result()
    if not inspect.isawaitable(result):
        return result  # type: ignore[no-any-return]

    loop = _current.loop or _background_loop()
    coroutine = result if inspect.iscoroutine(result) else asyncio.wait_for(result, None)
    future = None
    try:
        with suppress(RuntimeError):  # the caller's loop has closed
            future = asyncio.run_coroutine_threadsafe(coroutine, loop)
        deadline = time.monotonic() + timeout
        while future and not loop.is_closed() and not wait(future, min(_LOOP_CHECK_SECONDS, timeout)):
            if time.monotonic() >= deadline:
                raise TimeoutError
        if not future or not future.done() or future.cancelled():
            raise Cancelled
        return future.result()  # type: ignore[no-any-return]
    finally:
        if loop.is_closed():
            with suppress(RuntimeError):
                coroutine.close()
        elif future:
            future.cancel()


def _close_unawaited(call: "Future[Any]") -> None:
    if not call.exception() and isinstance(result := call.result(), Coroutine):
        result.close()


def wait(future: "Future[Any] | None", timeout: float) -> bool:
    """Whether the future finished in time. With None, an interruptible sleep."""
    woken = threading.Event()
    for watched in (future, _current.stop):
        if watched is not None:
            watched.add_done_callback(lambda _: woken.set())
    woken.wait(max(timeout, 0))
    if _current.stop is not None and _current.stop.done():
        raise Cancelled
    return future is not None and future.done()


def _run_as(loop: "AbstractEventLoop | None", stop: "Future[None]", work: Callable[[], T]) -> T:
    _current.loop, _current.stop = loop, stop
    try:
        return work()
    finally:
        _current.loop = _current.stop = None


def _background_loop() -> "AbstractEventLoop":
    import asyncio

    global _own_loop
    with _own_loop_lock:
        if _own_loop is None or not _own_loop[1].is_alive():  # a forked child has no threads
            loop = asyncio.new_event_loop()
            _own_loop = loop, threading.Thread(target=loop.run_forever, name="foldlog-loop", daemon=True)
            _own_loop[1].start()
        return _own_loop[0]
