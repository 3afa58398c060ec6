"""A thread's device, the limits on its cores, and the file that aclInit reads."""

import json
import os

import pytest
from runtime.scene import Scene
from support.library import Acl

INVALID_PARAM, INVALID_FILE, PARSE_FILE = 100000, 100003, 100006
RT_PARAM_INVALID, INVALID_DEVICE, NO_CONTEXT = 107000, 107001, 107002
NOT_SUPPORTED, NO_DEVICE = 207000, 207004
CUBE, VECTOR = 0, 1


def unstarted(folder=None, **settings):
    return Scene(Acl(start=False, **settings), folder)


@pytest.mark.parametrize("reset", ["aclrtResetDevice", "aclrtResetDeviceForce"])
def test_closing_another_device_undoes_set_device(s, reset):
    s.ok("aclrtSetCurrentContext", s.primary)
    s.ok("aclrtSetDevice", 1)
    s.ok(reset, 0)
    assert s.aclrtMalloc(s.out, 8, 0) == NO_CONTEXT
    assert reset in str(s.findings[-1])
    s.ok("aclrtSetDevice", 1)
    assert s.ask("aclrtGetDevice") == 1


def test_a_context_that_was_chosen_by_its_handle_stays(s):
    s.ok("aclrtSetDevice", 1)
    s.ok("aclrtSetCurrentContext", s.primary)
    s.ok("aclrtResetDevice", 0)
    assert s.ask("aclrtGetDevice") == 1
    s.ok("aclrtSetDevice", 0)
    s.make("aclrtCreateContext", 1)
    s.ok("aclrtResetDevice", 0)
    assert s.ask("aclrtGetDevice") == 1


def test_only_the_last_reset_counts_and_only_for_its_thread(s):
    for device in (0, 1):
        s.ok("aclrtSetDevice", device)
    s.ok("aclrtResetDevice", 0)
    s.in_thread(s.ok, "aclrtResetDevice", 0)
    assert s.ask("aclrtGetDevice") == 1


def test_asking_for_the_context_does_not_open_the_default_device(tmp_path):
    s = unstarted(tmp_path, devices=2)
    s.ok("aclInit", s.file('{"defaultDevice": {"default_device": "1"}}'))
    assert s.aclrtGetCurrentContext(s.out) == NO_CONTEXT
    assert (s.ask("aclrtGetDevice"), s.ask("aclrtGetPrimaryCtxState", 1, None)) == (1, 0)
    s.make("aclrtCreateStream")
    assert s.aclrtGetCurrentContext(s.out) == 0


@pytest.mark.parametrize(
    ("listed", "ids"),
    [("1,2 ", [1, 2]), ("1-3", [1]), ("0, 1", [0]), ("0,,1", [0]), ("0,1,2,3,0", [0, 1, 2, 3])],
)
def test_the_list_of_visible_devices_ends_where_it_stops_making_sense(listed, ids):
    s = unstarted(devices=4, ASCEND_RT_VISIBLE_DEVICES=listed)
    users = range(s.ask("aclrtGetDeviceCount"))
    assert [s.ask("aclrtGetLogicDevIdByUserDevId", each) for each in users] == ids


def test_without_a_visible_device_there_is_no_count():
    s = unstarted(ASCEND_RT_VISIBLE_DEVICES="")
    s.out[0] = 7
    assert s.aclrtGetDeviceCount(s.out) == s.aclGetDeviceCapability(0, 0, s.out) == NO_DEVICE
    assert s.out[0] == 7


def test_ids_out_of_range(s):
    for convert in (s.aclrtGetLogicDevIdByUserDevId, s.aclrtGetUserDevIdByLogicDevId):
        assert (convert(-1, s.out), convert(2, s.out)) == (RT_PARAM_INVALID, INVALID_DEVICE)
    assert s.aclrtDevicePeerAccessStatus(0, 64, s.out) == RT_PARAM_INVALID
    assert s.aclrtDevicePeerAccessStatus(64, 0, s.out) == RT_PARAM_INVALID


def test_the_status_of_peers_may_be_asked_of_any_pair(s):
    s.ok("aclrtDeviceEnablePeerAccess", 1, 0)
    table = [[s.ask("aclrtDevicePeerAccessStatus", a, b) for b in (0, 1)] for a in (0, 1)]
    assert table == [[0, 1], [0, 0]]


def test_only_the_question_about_task_updates_needs_a_context():
    s = unstarted()
    assert [s.aclrtGetDeviceCapability(0, each, s.out) for each in (1, 21)] == [NO_CONTEXT, 0]
    s.ok("aclrtSetDevice", 0)
    assert s.aclrtGetDeviceCapability(0, 1, s.out) == 0


def test_compatibility_takes_only_the_names_of_socs(s):
    for name in (b"A2", b"910B3", b"ascend910b3", b"Ascend950", b"Ascend310P", b""):
        assert s.aclrtCheckArchCompatibility(name, s.out) == RT_PARAM_INVALID, name
    names = (b"Ascend950PR_9579", b"Ascend950PR_957b", b"Ascend910B4-1", b"Ascend910")
    assert [s.ask("aclrtCheckArchCompatibility", name) for name in names] == [1, 1, 0, 0]


def test_a_limit_shows_in_the_count_of_cube_cores_and_goes_with_its_device():
    s = Scene(Acl(soc="910B3"))
    s.ok("aclrtSetDeviceResLimit", 0, CUBE, 4)
    for attribute, cores in ((101, 20), (102, 4)):
        s.ok("aclrtGetDeviceInfo", 0, attribute, s.out)
        assert s.out[0] == cores
    s.ok("aclrtResetDevice", 0)
    s.ok("aclrtSetDevice", 0)
    assert s.ask("aclrtGetDeviceResLimit", 0, CUBE) == 20


def test_what_a_threads_stream_leaves_open_is_up_to_the_current_device(s):
    s.ok("aclrtSetDeviceResLimit", 0, VECTOR, 5)
    s.ok("aclrtSetStreamResLimit", s.stream, CUBE, 2)
    s.ok("aclrtUseStreamResInCurrentThread", s.stream)
    s.ok("aclrtSetDevice", 1)
    s.ok("aclrtSetDeviceResLimit", 1, VECTOR, 6)
    assert [s.ask("aclrtGetResInCurrentThread", each) for each in (CUBE, VECTOR)] == [2, 6]
    assert [s.ask("aclrtGetStreamResLimit", s.stream, each) for each in (CUBE, VECTOR)] == [2, 5]


@pytest.mark.parametrize(
    ("soc", "content", "status"),
    [
        ("950", "", 0),
        ("950", "\n", PARSE_FILE),
        ("950", '{"a": NaN}', PARSE_FILE),
        ("950", "[" * 10 + "]" * 10, 0),
        ("950", "[" * 11 + "]" * 11, PARSE_FILE),
        ("950", '{"a":' * 11 + "0" + "}" * 11, PARSE_FILE),
        ("950", {"defaultDevice": {"default_device": "1"}}, INVALID_DEVICE),
        ("950", {"StackSize": {"aicore_stack_size": 32768}}, 0),
        ("950", {"simd_printf_fifo_size_per_core": 1024, "simt_printf_fifo_size": 64 << 20}, 0),
        ("A2", {"simd_printf_fifo_size_per_core": 1023}, RT_PARAM_INVALID),
        ("950", {"simt_printf_fifo_size": (64 << 20) + 1}, RT_PARAM_INVALID),
        ("950", {"simt_printf_fifo_size": 1024}, RT_PARAM_INVALID),
        ("A2", {"simt_printf_fifo_size": 1024}, 0),
        ("A2", {"acl_graph": {"event_mode": "2"}}, INVALID_PARAM),
        ("310P", {"acl_graph": {"event_mode": "0"}}, NOT_SUPPORTED),
    ],
)
def test_the_configuration_is_checked(tmp_path, soc, content, status):
    s = unstarted(tmp_path, soc=soc)
    assert s.aclInit(s.file(content if isinstance(content, str) else json.dumps(content))) == status


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"defaultDevice": {"default_device": None}}, "an id in quotes"),
        ({"defaultDevice": {"default_device": "00"}}, "an id in quotes"),
        ({"StackSize": {"simt_stack_size": "1024"}}, "must be a number"),
        ({"simt_printf_fifo_size": "1048576"}, "must be a positive integer"),
        ({"simd_printf_fifo_size_per_core": 0}, "must be a positive integer"),
    ],
)
def test_a_malformed_setting_is_refused(tmp_path, content, message):
    s = unstarted(tmp_path)
    assert s.aclInit(s.file(json.dumps(content))) == 500001
    assert message in s.findings[-1]["message"]


def test_the_event_mode_is_set_once(tmp_path):
    s = unstarted(tmp_path)
    path = s.file('{"acl_graph": {"event_mode": "1"}}')
    assert [s.aclInit(path), s.aclFinalize(), s.aclInit(path)] == [0, 0, RT_PARAM_INVALID]


def test_the_configuration_is_a_regular_file():
    assert unstarted().aclInit(os.fsencode(os.devnull)) == INVALID_FILE
