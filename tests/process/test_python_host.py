"""A Python program owns its interpreter: its lock, its signal handlers, its forks and its end."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.programs import STRICT, compile_program, execute

from aclnn_emu._toolkit.root import toolkit_root

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="lending needs Linux")

PRELUDE = """import atexit, ctypes, os, signal, sys, threading, time
acl = ctypes.CDLL(sys.argv[1])
def query():
    return acl.aclrtGetDeviceCount(ctypes.byref(ctypes.c_uint32()))
def open_device():
    assert not (acl.aclInit(None) or acl.aclrtSetDevice(0))
def stuck_notify():
    notify = ctypes.c_void_p()
    assert not acl.aclrtCreateNotify(ctypes.byref(notify), 0)
    assert not acl.aclrtWaitAndResetNotify(notify, None, 0)
    return notify
"""


def command(script, *arguments):
    library = toolkit_root() / "lib64" / "libascendcl.so"
    return [sys.executable, "-c", PRELUDE + script, library, *arguments]


def output(script, *arguments):
    """Of a run that must succeed in silence."""
    outcome = execute(command(script, *arguments))
    assert (outcome.status, outcome.stderr) == (0, "")
    return outcome.stdout


@pytest.fixture(scope="module")
def client():
    source = Path(__file__).with_name("client.cpp")
    return compile_program(source, shared=True, flags=[*STRICT, "-std=c++17"])


def test_the_interpreter_lock_is_lent_during_each_kind_of_wait(client):
    kinds = "mutex rwlock future join timed_condition once eventfd callback mutex"
    script = """
open_device()
holding = ctypes.PyDLL(sys.argv[2])
print(*(holding["wait_" + kind]() for kind in sys.argv[3].split()))"""
    devices = output(
        "n = ctypes.c_uint32(); acl.aclrtGetDeviceCount(ctypes.byref(n)); print(n.value)"
    )
    assert output(script, client, kinds).split() == devices.split() * 9


def test_a_call_leaves_a_pending_exception_alone(client):
    script = """
count, error = ctypes.c_int(), ctypes.py_object(KeyError)
try:
    ctypes.PyDLL(sys.argv[2]).query_while_raising(
        ctypes.pythonapi.PyErr_SetNone, error, ctypes.byref(count)
    )
except KeyError:
    print(count.value > 0)"""
    assert output(script, client) == "True\n"


def test_a_monitor_may_take_the_mutex_that_is_held_across_calls(client):
    script = """
open_device()
holding, releasing, is_done = ctypes.PyDLL(sys.argv[2]), ctypes.CDLL(sys.argv[2]), False
def monitor():
    while not is_done:
        holding.read_statistics()
        time.sleep(0.0001)
thread = threading.Thread(target=monitor)
thread.start()
print(sum(releasing.allocate_under_mutex() for _ in range(200)))
is_done = True"""
    assert output(script, client) == "0\n"


def test_no_destructor_of_the_programs_runs_inside_a_call():
    script = """
import gc
open_device()
collected = []
class Cycle:
    def __del__(self):
        collected.append(sys._getframe().f_back)
pointer = ctypes.c_void_p()
for turn in range(300):
    cycle = Cycle()
    cycle.me = cycle
    acl.aclrtMalloc(ctypes.byref(pointer), ctypes.c_size_t(64), 0), acl.aclrtFree(pointer)
    gc.set_threshold(5 + turn % 7)
print({frame.f_code.co_name for frame in collected}, gc.isenabled())
gc.disable(), query()
print(gc.isenabled())"""
    assert output(script) == "{'<module>'} True\nFalse\n"


def test_garbage_is_collected_while_a_call_waits():
    script = """
import gc
open_device()
notify, context, stream = stuck_notify(), ctypes.c_void_p(), ctypes.c_void_p()
acl.aclrtGetCurrentContext(ctypes.byref(context)), acl.aclrtCreateStream(ctypes.byref(stream))
def release():
    for _ in range(20):
        time.sleep(0.005)
        while not gc.isenabled():
            time.sleep(0.001)
    acl.aclrtSetCurrentContext(context), acl.aclrtRecordNotify(notify, stream)
threading.Thread(target=release, daemon=True).start()
print(acl.aclrtSynchronizeStreamWithTimeout(None, 30000))
acl.aclrtSynchronizeDevice(), acl.aclrtDestroyNotify(notify), acl.aclrtDestroyStream(stream)"""
    assert output(script) == "0\n"


def test_a_wait_that_no_loan_can_end_is_named(client):
    script = "query(); print(ctypes.PyDLL(sys.argv[2]).wait_pipe(0))"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command(script, client), text=True, **pipes) as child:
        assert "waits for Python's interpreter lock" in child.stderr.readline()
        assert (child.communicate("x")[0], child.returncode) == ("1\n", 0)


def test_many_interrupts_leave_the_machine_right_and_silent():
    script = """
import aclnn_emu, numpy as np
kinds, is_armed, caught = [TimeoutError, SystemExit, KeyboardInterrupt], False, 0
def interrupt(*_):
    global is_armed
    if is_armed:
        is_armed = False
        raise kinds[caught % 3]
with aclnn_emu.Machine() as machine:
    x, y = machine.tensor(np.arange(4096), np.float32), machine.empty(4096, np.float32)
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.0007, 0.0007)
    while caught < 300:
        try:
            is_armed = True
            while is_armed:
                machine.call("neg", x, y)
                query()
            sys.exit("an exception was lost")
        except tuple(kinds) as error:
            assert (type(error), error.args) == (kinds[caught % 3], ()), error
            caught += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    machine.call("neg", x, y)
    print((y.numpy() == -np.arange(4096)).all())
print(machine.findings)"""
    assert output(script) == "True\n[]\n"


@pytest.mark.parametrize("handler", ["signal.default_int_handler", "lambda *_: sys.exit(9)"])
def test_a_handler_that_raises_ends_an_endless_wait(handler):
    script = f"""
signal.signal(signal.SIGALRM, {handler})
open_device()
notify, stream = stuck_notify(), ctypes.c_void_p()
try:
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    acl.aclrtSynchronizeStreamWithTimeout(None, 1000000)
except (KeyboardInterrupt, SystemExit):
    acl.aclrtCreateStream(ctypes.byref(stream)), acl.aclrtRecordNotify(notify, stream)
    print(acl.aclrtSynchronizeDevice(), acl.aclrtDestroyNotify(notify))
    acl.aclrtDestroyStream(stream)"""
    assert output(script) == "0 0\n"


def test_a_handler_may_make_the_call_that_a_wait_needs():
    script = """
open_device()
notify, stream = stuck_notify(), ctypes.c_void_p()
acl.aclrtCreateStream(ctypes.byref(stream))
signal.signal(signal.SIGALRM, lambda *_: acl.aclrtRecordNotify(notify, stream))
signal.setitimer(signal.ITIMER_REAL, 0.1)
print(acl.aclrtSynchronizeStreamWithTimeout(None, 1000000))
acl.aclrtDestroyNotify(notify), acl.aclrtDestroyStream(stream)"""
    assert output(script) == "0\n"


def test_handlers_look_untouched_and_an_event_loop_is_woken_once():
    script = """
def flags():
    action = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).sigaction(signal.SIGALRM, None, action)
    return action[:16], action[136:140]  # the handler, the mask's first word and the flags
runs = []
def handler(number, frame):
    runs.append(number)
signal.signal(signal.SIGALRM, handler)
signal.siginterrupt(signal.SIGALRM, False)
source, sink = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(sink)
before = flags()
query()
print(flags() == before, signal.getsignal(signal.SIGALRM) is handler)
signal.setitimer(signal.ITIMER_REAL, 0.05)
while not runs:
    query()
print(len(runs), len(os.read(source, 9)), signal.signal(signal.SIGALRM, signal.SIG_DFL) is handler)
print(repr(signal.getsignal(signal.SIGALRM)))"""
    assert output(script) == "True True\n1 1 True\n<Handlers.SIG_DFL: 0>\n"


def test_a_child_forked_after_a_query_computes_and_has_its_own_status():
    script = """
import multiprocessing
def compute():
    import aclnn_emu
    with aclnn_emu.Machine() as machine:
        x = machine.tensor([1.0, 2.0], "float32")
        machine.call("neg", x, x)
        print(x.numpy(), flush=True)
query()
child = multiprocessing.get_context("fork").Process(target=compute)
child.start(), child.join()
if not os.fork():
    open_device()
    sys.exit(acl.aclrtFree(ctypes.c_void_p(64)) == 0)
print(child.exitcode, os.waitstatus_to_exitcode(os.wait()[1]), acl.aclInit(None))"""
    outcome = execute(command(script))
    assert outcome[:2] == (0, "[-1. -2.]\n0 70 0\n")
    assert outcome.stderr.count("aclnn-emu: error[") == 1


def test_a_child_after_a_closed_machine_still_has_its_faults_judged():
    script = """
import aclnn_emu
with aclnn_emu.Machine() as machine:
    machine.empty(4, "float32")
if not os.fork():
    ctypes.string_at(aclnn_emu.Machine().empty(4, "float32").address, 4)
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    outcome = execute(command(script))
    assert (outcome.stdout, "memory.host-access" in outcome.stderr) == ("70\n", True)


MULTIPLYING = """
import aclnn_emu, numpy as np
machine, has_begun, is_done = aclnn_emu.Machine(), threading.Event(), False
def multiply():
    x, y = machine.tensor(np.ones((384, 384)), "float32"), machine.empty((384, 384), "float32")
    while not is_done:
        machine.call("matmul", x, x, y, 0)
        has_begun.set()
    print((y.numpy() == 384).all())
worker = threading.Thread(target=multiply)
worker.start(), has_begun.wait()
"""


def test_forks_while_a_thread_multiplies():
    script = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
for _ in range(20):
    os.waitpid(os.fork() or os._exit(0), 0)
    time.sleep(0.002)
is_done = True"""
    assert output(MULTIPLYING + script) == "True\n"


def test_a_refused_child_ends_in_silence():
    script = """
import aclnn_emu, warnings
warnings.simplefilter("ignore", DeprecationWarning)
with aclnn_emu.Machine() as machine:
    kept = machine.empty(4, "float32")
    if not os.fork():
        sys.exit(acl.aclrtFree(ctypes.c_void_p(kept.address)))
    print(os.wait()[1])"""
    assert output(script) == "0\n"


def test_an_earlier_atexit_handler_is_still_served():
    assert output("atexit.register(lambda: print(query())); query()") == "0\n"


def test_the_destructors_of_a_scripts_libraries_stay_silent(client):
    assert output("query(); ctypes.CDLL(sys.argv[2]).query_in_destructors()", client) == ""


def test_repeated_ctrl_c_ends_an_argument_conversion_that_never_would():
    script = """
import aclnn_emu
class Endless:
    def __array__(self, *_, **__):
        signal.setitimer(signal.ITIMER_REAL, 0.1, 5.5)
        while True:
            time.sleep(1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
with aclnn_emu.Machine() as machine:
    try:
        machine.tensor(Endless())
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("interrupted")"""
    assert output(script) == "interrupted\n"
