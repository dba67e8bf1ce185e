"""What `simulate` returns."""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ipod_cli.arrays import Floats
from ipod_cli.options.output import Format
from ipod_cli.results.folder import Contents, OutputFolder
from ipod_cli.results.formats import sheet_files
from ipod_cli.results.result import Result
from ipod_cli.results.sheet import Sheet
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class SimulatedData:
    values: Floats
    """n × p."""
    truth: Result
    """The model that the rows were drawn from."""

    @property
    def data(self) -> "pd.DataFrame":
        """`values` under the variables' names."""
        import pandas as pd

        return pd.DataFrame(self.values, columns=self.truth.names, copy=False)

    def sheet(self) -> Sheet:
        return Sheet.stacked(self.truth.names, self.values)

    def save(self, folder: str | os.PathLike[str], *, format: Format = "csv", force: bool = False) -> None:
        """Write the data beside the truth's result files, as `-o` does."""
        with OutputFolder(folder, force=force) as output:
            output.publish(self.contents(format=format))

    def contents(
        self, *, format: Format = "csv", dense: bool = False, workers: Workers | None = None
    ) -> Contents:
        """The files of this simulation's folder, yet to be written."""
        truth = self.truth.contents(format=format, dense=dense, workers=workers)
        data = sheet_files({"data": self.sheet()}, format, workers or Workers())
        return replace(truth, files={**data, **truth.files})
