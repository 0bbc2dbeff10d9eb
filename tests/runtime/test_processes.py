"""Ctrl-C, threads, forks and the interpreter's end lose nothing and hang nothing."""

import os
import sys
import threading

import pytest
from runtime_helpers import run_script

import kelparray as ka
from kelparray.banks import NumpyBank
from kelparray.banks._pool import Pool

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, and sets timers")


@needs_fork
def test_ctrl_c_at_any_moment_arrives_and_leaves_the_accounts_right(gpu):
    run_script("""
        import gc, random, signal
        fired = []
        def interrupt(*_):
            fired.append(None)
            raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        x = ka.ones(3, ka.float32, device="gpu")
        layer = ka.nn.Linear(3, 3).to_gpu()
        fast = ka.capture(lambda x: (x + 1).sum() * x)
        def work():
            layer.zero_grad()
            layer(fast(x) + x).sum().backward()
            ka.asarray([1.0], ka.float32, device="gpu").item()
        work(), work(), layer.zero_grad()
        before = ka.memory_stats().in_use
        random.seed(0)
        for _ in range(1500):
            fired.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 1e-3))
                while not fired:
                    work()
            except KeyboardInterrupt:
                pass
            else:
                raise SystemExit("a Ctrl-C was swallowed")
            assert [(x + i).tolist() for i in range(3)] == [[1.0 + i] * 3 for i in range(3)]
        layer.zero_grad(), gc.collect(), ka.empty_cache()
        assert ka.memory_stats()[:2] == (before, 0), (before, ka.memory_stats())
    """)


def test_a_pool_interrupted_at_every_line_recovers():
    for stop in range(1, 200):
        pool, lines = NumpyBank(recycle=True).pool, iter(range(1, 10**6))
        kept = [pool.take(300), pool.take(300), pool.take(900)][:1]

        def interrupt(frame, event, argument, stop=stop, lines=lines):
            code = frame.f_code
            inside = code.co_filename == Pool.take.__code__.co_filename and event == "line"
            if inside and code.co_name not in ("take", "_changing") and next(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

        before = sys.gettrace()
        sys.settrace(interrupt)
        try:
            pool.take(300), pool.take(5000), pool.empty()
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(before)
        kept += [pool.take(300) for _ in range(3)]
        assert len({id(buffer.memory) for buffer in kept}) == 4
        pool.empty()
        assert pool.stats()[:2] == (4 * kept[0].block.size, 0)
    assert next(lines) < stop  # The last rounds ran to their end.


def test_backward_from_threads_adds_every_gradient(bank):
    weight = ka.ones(50_000, ka.float32, device=bank, requires_grad=True)
    view, interval = weight[:], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(150):
            weight.grad = None
            threads = [threading.Thread(target=lambda: (view * 2).sum().backward()) for _ in "1234"]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
            assert weight.grad.min().item() == 8
    finally:
        sys.setswitchinterval(interval)


def test_daemon_threads_on_the_device_let_the_process_end(gpu):
    code = """
        import atexit, threading, time
        done = threading.Event()
        atexit.register(lambda: done.clear() or print(done.wait(10)))  # They serve it to the last.
        def loop():
            while True:
                (ka.asarray(np.ones(100_000, "f"), device="gpu") + 1).numpy()
                done.set()
        for _ in range(2):
            threading.Thread(target=loop, daemon=True).start()
        done.wait()
    """
    for _ in range(3):
        done = run_script(code)
        assert done.stdout == "True\n" and "Traceback" not in done.stderr


@needs_fork
def test_a_device_array_in_a_forked_pool_is_an_error_and_no_hang(gpu):
    done = run_script("""
        import multiprocessing
        x = ka.ones(1, ka.float32, device="gpu")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for function in (float, ka.sum):
                try:
                    pool.map_async(function, [x]).get(20)
                except ka.DeviceError as error:
                    print(error)
            try:
                pool.apply_async(eval, ["__import__('__main__').x"]).get(20)
            except multiprocessing.pool.MaybeEncodingError as error:
                print(error)
            print(pool.map(float, [x.to_device("cpu")]))
    """)
    assert done.stdout.count('get_context("spawn")') == 3 and done.stdout.endswith("[1.0]\n")


@needs_fork
def test_forked_workers_have_streams_of_their_own():
    code = """
        import os
        ka.manual_seed(0)
        for _ in range(2):
            if not (child := os.fork()):
                print(ka.random.rand().item(), flush=True)
                os._exit(0)
            os.waitpid(child, 0)
        print(ka.random.rand().item())
    """
    first, again = (run_script(code).stdout.split() for _ in range(2))
    ka.manual_seed(0)
    assert first == again and len(set(first)) == 3 and float(first[2]) == ka.random.rand().item()
