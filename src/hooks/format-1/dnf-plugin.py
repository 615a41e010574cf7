# modcheck preflight hook, format 1. `modcheck preflight disable` removes it.

import logging
import os
import subprocess
import tempfile
from typing import Tuple

import dnf

SCRIPT = "/etc/modcheck/preflight-hook"
STOP = 10

logger = logging.getLogger("dnf.plugin")


class Modcheck(dnf.Plugin):
    name = "modcheck"

    def pre_transaction(self) -> None:
        try:
            status, report = self.preflight()
        except Exception as error:
            logger.warning("modcheck: warning: %s; the transaction goes on unchecked", error)
            return
        # Ansible and dnf-automatic pass on only the error's text.
        if status == STOP:
            raise dnf.exceptions.Error("modcheck preflight stopped the transaction\n\n" + report)
        if report:
            logger.warning("%s", report)

    def preflight(self) -> Tuple[int, str]:
        packages = self.base.transaction.install_set if self.base.transaction else []
        if not packages or not os.path.exists(SCRIPT):
            return 0, ""
        # Not pipes: the script may end without reading, and a process that is left behind may never end.
        with tempfile.TemporaryFile() as paths, tempfile.TemporaryFile() as output:
            paths.writelines(sorted(os.fsencode(package.localPkg()) + b"\n" for package in packages))
            paths.seek(0)
            status = subprocess.call(["/bin/sh", SCRIPT, "dnf", self.base.conf.installroot], stdin=paths, stdout=output)
            output.seek(0)
            return status, output.read().decode("utf-8", "replace").rstrip()
