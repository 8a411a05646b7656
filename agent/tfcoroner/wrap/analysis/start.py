"""Begins the analysis, in the process that the relay has forked for it."""

import gc
import os
import socket
import stat
from pathlib import Path

from tfcoroner.errors import UserError
from tfcoroner.settings import load_settings, mistyped_variables
from tfcoroner.wrap.relay.descriptors import inherited, let_go
from tfcoroner.wrap.relay.handover import Options
from tfcoroner.wrap.relay.memory_access import MemoryAccess
from tfcoroner.wrap.relay.notices import Notices


def start(channel: socket.socket, options: Options, notices: Notices, memory: MemoryAccess) -> None:
    flags = {"without": options.without, "state_dir": options.state_dir, "under": os.getppid()}
    for mistake in mistyped_variables():
        notices.warn(mistake)
    try:
        settings = load_settings(
            None if options.config is None else Path(options.config), flags, as_client=True, warn=notices.warn
        )
    except UserError as error:
        notices.warn(f"the command runs unwatched. {error}")
        return
    let_go(inherited() if stat.S_ISREG(os.fstat(1).st_mode) else [*inherited(), 1])
    channel.send(b"!")
    # Imported only now, since the relay waits for that answer even after the briefest command.
    from tfcoroner.wrap.analysis.main import analyse

    gc.freeze()
    gc.enable()
    analyse(channel, settings, options, notices, memory)
