"""What `simulate` returns."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ipod_cli.arrays import Floats
from ipod_cli.options.running import Format
from ipod_cli.results.export.formats import sheet_files
from ipod_cli.results.export.sheet import Sheet
from ipod_cli.results.result import Result
from ipod_cli.results.store.folder import Contents, Storable
from ipod_cli.runtime.workers import Workers

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class SimulatedData(Storable):
    values: Floats
    """n × p."""
    truth: Result
    """The model that the rows were drawn from."""

    @property
    def data(self) -> pd.DataFrame:
        """`values` under the variables' names."""
        import pandas as pd

        return pd.DataFrame(self.values, columns=self.truth.names, copy=False)

    def sheet(self) -> Sheet:
        return Sheet.stacked(self.truth.names, self.values)

    def contents(self, *, format: Format, dense: bool, workers: Workers) -> Contents:
        """The data, beside the truth's result files."""
        truth = self.truth.contents(format=format, dense=dense, workers=workers)
        data = sheet_files({"data": self.sheet()}, format, workers)
        return replace(truth, files={**data, **truth.files})
