"""The signals that stop a run in good order."""

import signal
import threading


def stopping_signals() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
