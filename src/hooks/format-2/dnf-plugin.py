# modcheck preflight hook, format 2. `modcheck preflight disable` removes it.

import logging
import os
import subprocess
import sys
import tempfile
from typing import Tuple

import dnf

SCRIPT = "/etc/modcheck/preflight-hook"
KEPT_BACK = "/etc/modcheck/kept-back"
STOP = 10

logger = logging.getLogger("dnf.plugin")


class Modcheck(dnf.Plugin):
    name = "modcheck"

    def sack(self) -> None:
        if not os.path.basename(sys.argv[0]).startswith("dnf-automatic") or not os.path.exists(SCRIPT):
            return
        try:
            with open(KEPT_BACK) as listed:
                files = set(listed.read().splitlines())
        except (OSError, ValueError):
            return
        available = self.base.sack.query().available()
        kept = [package for package in available if os.path.basename(package.location) in files]
        if kept:
            logger.warning("modcheck: warning: the packages in %s are kept back", KEPT_BACK)
            self.base.sack.add_excludes(available.filter(pkg=kept))
            # Or one package that needs them fails the whole upgrade.
            self.base.conf.best = False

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
        transaction = self.base.transaction
        if not transaction or not os.path.exists(SCRIPT):
            return 0, ""
        names = {package.name for package in transaction.install_set}
        lines = [os.path.abspath(package.localPkg()) for package in transaction.install_set]
        removed = [package for package in transaction.remove_set if package.name not in names]
        lines += ["-{0.name}-{0.version}-{0.release}.{0.arch}".format(package) for package in removed]
        lines += ["assumeyes"] if self.base.conf.assumeyes else []
        # Not pipes: the script may end without reading, and a process that is left behind may never end.
        with tempfile.TemporaryFile() as paths, tempfile.TemporaryFile() as output:
            paths.writelines(sorted(os.fsencode(line) + b"\n" for line in lines))
            paths.seek(0)
            status = subprocess.call(["/bin/sh", SCRIPT, "dnf", self.base.conf.installroot], stdin=paths, stdout=output)
            output.seek(0)
            return status, output.read().decode("utf-8", "replace").rstrip()
