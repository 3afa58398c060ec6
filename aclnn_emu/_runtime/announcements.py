"""Who listens to each event of a machine. observer.py says what the events mean."""

from collections.abc import Callable

from aclnn_emu._base.findings import Failure, Finding, Origin

Listeners = list[Callable[..., None]]


class Announcements:
    """One list for each event. Announcing is a plain loop, which costs little if it is empty."""

    def __init__(self) -> None:
        self.needing_init: Listeners = []
        self.called: Listeners = []
        self.returned: Listeners = []
        self.made: Listeners = []
        self.destroyed: Listeners = []
        self.allocated: Listeners = []
        self.mapped: Listeners = []
        self.freeing: Listeners = []
        self.outdated: Listeners = []
        self.overrun: Listeners = []
        self.overlapping: Listeners = []
        self.recorded: Listeners = []
        self.submitted: Listeners = []
        self.queued: Listeners = []
        self.running: Listeners = []
        self.ran: Listeners = []
        self.failed: Listeners = []
        self.dropped: Listeners = []
        self.accessing: Listeners = []
        self.accessed: Listeners = []
        self.learning: Listeners = []
        self.evaluated: Listeners = []
        self.joined: Listeners = []
        self.found: Listeners = []
        self.forking: Listeners = []
        self.forked: Listeners = []
        self.ending: Listeners = []
        self.closing: Listeners = []
        # Shows a finding to the user, after the observers have seen it.
        self.show: Callable[[Finding], None] = lambda finding: None

    def announce_finding(self, finding: Finding) -> None:
        for observer in self.found:
            observer(finding)

    def report(self, finding: Finding) -> None:
        self.announce_finding(finding)
        self.show(finding)

    def report_failure(self, origin: Origin, failure: Failure) -> None:
        if finding := failure.finding(origin):
            self.report(finding)
