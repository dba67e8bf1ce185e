"""Run tasks on a Dask cluster."""

from ipod_cli.runtime.workers import Progress, Workers


class Cluster(Workers):
    """Workers whose `distribute` sends tasks to the Dask scheduler at `address`."""

    def __init__(self, address: str, jobs: int = 1, progress: Progress | None = None) -> None:
        super().__init__(jobs, progress)
        self._address = address
