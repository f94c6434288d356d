from tests.support.needs import need_modules
from tests.support.workloads import small


def test_a_summary_has_the_version_of_mpi4py_where_that_is_installed(iobench, without_html):
    need_modules("mpi4py")
    import mpi4py

    assert iobench.run(small("throughput", target="null://")).json["versions"]["mpi4py"] == mpi4py.__version__
