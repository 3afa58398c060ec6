"""The part of the machine that streams and contexts are built on."""

import itertools

from aclnn_emu._base.handles import Handled, HandleTable
from aclnn_emu._base.settings import Settings
from aclnn_emu._runtime.announcements import Announcements
from aclnn_emu._runtime.callbacks import Callbacks
from aclnn_emu._runtime.memory import Memory
from aclnn_emu._runtime.queues import Injection
from aclnn_emu._runtime.scheduler import Scheduler
from aclnn_emu._runtime.virtual_memory import VirtualMemory


class Core:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.product = settings.soc
        self.observers = Announcements()
        self.injection = Injection()
        self.handles = HandleTable(self.observers.made, self.observers.destroyed)
        self.orphans: dict[int, Handled] = {}  # went with their context; never destroyed
        self.memory = Memory(self.observers)
        self.virtual_memory = VirtualMemory(self.memory, self.handles)
        self.scheduler = Scheduler(settings.schedule, self.observers)
        self.callbacks = Callbacks(self.scheduler, self.handles)
        self.stream_ids = itertools.count()
        self.lock = self.scheduler.lock
        self.host = self.scheduler.host
        self.report = self.observers.report
        self.report_failure = self.observers.report_failure
