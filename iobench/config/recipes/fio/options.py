"""fio's options, by what iobench does with each. An option is ignored only if fio's manual shows it to be harmless."""

import difflib

from iobench.base.errors import InputError
from iobench.config.recipes.recipe import Option, names_in

_ALIASES = {
    "readwrite": "rw",
    "blocksize": "bs",
    "blocksize_range": "bsrange",
    "blocksize_unaligned": "bs_unaligned",
    "blockalign": "ba",
    "iomem": "mem",
    "iomem_align": "mem_align",
    "io_limit": "io_size",
    "fill_fs": "fill_device",
    "iodepth_batch_submit": "iodepth_batch",
    "iodepth_batch_complete": "iodepth_batch_complete_min",
    "wait_for_previous": "stonewall",
    "ss": "steadystate",
    "ss_dur": "steadystate_duration",
    "ss_ramp": "steadystate_ramp_time",
    "ss_interval": "steadystate_check_interval",
    "disable_bw": "disable_bw_measurement",
    "nr_files": "nrfiles",
    "fileoffset": "offset",
    "timeout": "runtime",
    "ratemin": "rate_min",
    "ratecycle": "rate_cycle",
    "rand_repeat": "randrepeat",
}
# The translation reads these, and honours or refuses each value.
TRANSLATED = names_in(
    """name rw bs bsrange bssplit ba size filesize io_size number_ios loops nrfiles numjobs iodepth ioengine
    direct buffered runtime time_based ramp_time startdelay rwmixread rwmixwrite rate rate_iops fsync fdatasync
    end_fsync fsync_on_close sync overwrite fallocate create_on_open create_only invalidate pre_read norandommap
    random_generator random_distribution refill_buffers scramble_buffers mem stonewall kb_base verify do_verify
    offset offset_increment offset_align file_service_type fadvise_hint iodepth_low iodepth_batch_complete_min
    io_submit_mode serialize_overlap openfiles mem_align exitall exit_what section"""
)
PLACES = names_in("filename filename_format directory unique_filename")
COMMANDS = names_in("exec_prerun exec_postrun trigger trigger-remote")
OF_THE_HOST = names_in(
    """lockmem nice prio prioclass cpumask cpus_allowed cpus_allowed_policy numa_cpu_nodes numa_mem_policy cgroup
    cgroup_nodelete cgroup_weight uid gid ioscheduler"""
)
_OF_REPORTS = names_in(
    """description group_reporting new_group stats unit_base significant_figures disk_util unified_rw_reporting
    clocksource gtod_reduce gtod_cpu disable_lat disable_clat disable_slat disable_bw_measurement
    clat_percentiles lat_percentiles slat_percentiles percentile_list block_error_percentiles per_job_logs
    write_bw_log write_lat_log write_iops_log write_hist_log write_iolog bwavgtime iopsavgtime log_entries
    log_avg_msec log_hist_msec log_hist_coarseness log_max_value log_window_value log_offset log_prio
    log_issue_time log_compression log_compression_cpus log_store_compressed log_unix_epoch log_alternate_epoch
    log_alternate_epoch_clock_id job_start_clock_id output output-format minimal append-terse terse-version eta
    eta-interval eta-newline status-interval bandwidth-log debug aux-path idle-prof"""
)
_OF_SEEDS = names_in("randrepeat allrandrepeat randseed softrandommap")
# The same requests reach the kernel in another way. A batch is sent at the latest when the queue is full.
_OF_FIOS_PROCESS = names_in(
    """thread hugepage-size alloc-size max-jobs iodepth_batch iodepth_batch_complete_max userspace_reap hipri
    hipri_percentage fixedbufs registerfiles sqthread_poll sqthread_poll_cpu nonvectored force_async stat_type"""
)
_BEFORE_AND_AFTER = names_in(
    "unlink create_serialize create_fsync allow_file_create allow_mounted_write readonly warnings-fatal"
)
_ONLY_AFTER_AN_ERROR = names_in("exitall_on_error continue_on_error ignore_error error_dump verify_fatal verify_dump")
_OF_HOW_BYTES_ARE_CHECKED = names_in(
    """verify_interval verify_offset verify_async verify_async_cpus verify_state_save verify_write_sequence
    verify_header_seed experimental_verify"""
)
_ONLY_BESIDE_A_REFUSED_ONE = names_in(
    """rw_sequencer rate_cycle rate_ignore_thinktime steadystate_duration steadystate_ramp_time
    steadystate_check_interval verify_backlog_batch buffer_compress_chunk dedupe_mode thinktime_spin
    thinktime_blocks thinktime_blocks_type thinktime_iotime flow_id flow_sleep latency_window latency_percentile
    latency_run"""
)
# fio itself still takes these, and does nothing with them.
_RETIRED = names_in("verifysort verifysort_nr use_os_rand rwmixcycle")
IGNORED = frozenset[str]().union(
    _OF_REPORTS,
    _OF_SEEDS,
    _OF_FIOS_PROCESS,
    _BEFORE_AND_AFTER,
    _ONLY_AFTER_AN_ERROR,
    _OF_HOW_BYTES_ARE_CHECKED,
    _ONLY_BESIDE_A_REFUSED_ONE,
    _RETIRED,
)
# They change the load, unless they have this value.
HARMLESS_VALUES = {
    **dict.fromkeys(
        names_in("""zero_buffers buffer_compress_percentage dedupe_percentage dedupe_working_set_percentage
            dedupe_global thinktime thinkcycles fill_device file_append verify_only verify_backlog verify_state_load
            bs_unaligned bs_is_seq_rand atomic nowait uncached write_barrier trim_percentage unlink_each_loop
            latency_target flow cmdprio_percentage zoneskip max_latency rate_min rate_iops_min"""),
        "0",
    ),
    "percentage_random": "100",
    "rate_process": "linear",
    "lockfile": "none",
    "zonemode": "none",
    "write_hint": "none",
}
UNSUPPORTED = names_in(
    """wait_for opendir steadystate buffer_pattern verify_pattern sync_file_range read_iolog read_iolog_chunked
    replay_no_stall replay_redirect replay_scale replay_align replay_time_scale replay_skip merge_blktrace_file
    merge_blktrace_scalars merge_blktrace_iters zonesize zonecapacity zonerange read_beyond_wp max_open_zones
    job_max_open_zones ignore_zone_limits zone_reset_threshold zone_reset_frequency trim_verify_zero
    trim_backlog trim_backlog_batch profile cmdprio cmdprio_class cmdprio_bssplit client remote-config
    trigger-file trigger-timeout"""
)
_OF_PROFILES = names_in(
    """device-names load test-duration threads-per-queue read-req-num-512-blocks large-block-op-kbytes prep block
    numruns dir threads"""
)
_RUN_NO_JOB = names_in(
    """server daemonize parse-only merge-blktrace-only version help cpuclock-test crctest cmdhelp enghelp showcmd
    inflate-log"""
)
_ENDS_EARLY = "It ends the job early. Remove it, and state the limit under `require`"
_FIXES = {
    **dict.fromkeys(("max_latency", "rate_min", "rate_iops_min"), _ENDS_EARLY),
    **dict.fromkeys(("client", "remote-config"), "Remove it, and give iobench the hosts with --hosts"),
    **dict.fromkeys(("steadystate", "trigger-file", "trigger-timeout"), "Remove it, and end the job with `runtime`"),
    "opendir": "iobench never looks at your files. Give `nrfiles` and `filesize` instead",
    "wait_for": "Put `stonewall` between the jobs instead",
    "verify_pattern": "Remove it, and `verify` checks random bytes",
    "verify_backlog": "Remove it, and the writes are read back at the end",
}
_OF_OTHER_ENGINES = {
    "cpuio": "cpuload cpuchunks cpumode exit_on_io_done",
    "dfs": "cont object_class",
    "dfs or libhdfs": "chunk_size",
    "e4defrag": "donorname inplace",
    "exec": "program arguments grace_time std_redirect",
    "gfapi": "volume brick single-instance",
    "http": """http_host http_user http_pass https http_mode http_s3_region http_s3_key http_s3_keyid http_verbose
        http_s3_sse_customer_key http_s3_sse_customer_algorithm http_s3_storage_class http_swift_auth_token""",
    "io_uring_cmd": "cmd_type",
    "libcufile": "gpu_dev_ids cuda_io",
    "libhdfs": "namenode hdfsdirectory",
    "librpma": "serverip direct_write_to_pmem busy_wait_polling",
    "mmap": "thp",
    "mtd": "skip_bad",
    "nbd": "uri",
    "net": "hostname port protocol proto nodelay listen pingpong interface ttl window_size mss",
    "nfs": "nfs_url",
    "rbd or rados": "clustername rbdname pool clientname conf busy_poll touch_objects",
    "rdma": "bindname verb",
    "sg": "readfua writefua sg_write_mode stream_id",
    "xnvme": "xnvme_async xnvme_sync xnvme_admin xnvme_dev_nsid xnvme_iovec",
}
ENGINE_OF = {name: engine for engine, names in _OF_OTHER_ENGINES.items() for name in names.split()}
# On a command line, these take no value from the next word.
SWITCHES = names_in(
    """time_based stonewall group_reporting new_group thread norandommap refill_buffers zero_buffers exitall
    exitall_on_error bs_unaligned userspace_reap hipri fixedbufs registerfiles sqthread_poll minimal
    append-terse readonly bandwidth-log warnings-fatal"""
)
_TAKEN = TRANSLATED | PLACES | COMMANDS | OF_THE_HOST | IGNORED | HARMLESS_VALUES.keys()
_KNOWN = _TAKEN | UNSUPPORTED | _OF_PROFILES | _RUN_NO_JOB
# A slip of the fingers leaves a name at least this much like the right one.
_ALIKE = 0.8


def with_main_name(option: Option, may_be_short: bool = False) -> Option:
    """A command line may give only the beginning of a name. An unknown one is left for its job to refuse."""
    name = option.name.lower()
    spellings = [name, name.replace("-", "_")]
    if may_be_short:
        longer = {_ALIASES.get(one, one) for one in (*_KNOWN, *_ALIASES) if one.startswith(name)}
        spellings += longer if len(longer) == 1 else ()
    for spelling in spellings:
        if (main := _ALIASES.get(spelling, spelling)) in _KNOWN or main in ENGINE_OF:
            return option._replace(name=main)
    return option


def is_taken(name: str) -> bool:
    """At least with some value."""
    return name in _TAKEN


def refusal_of(option: Option) -> InputError:
    name = option.name
    if name in ENGINE_OF:
        return option.error(f"this is an option of fio's engine {ENGINE_OF[name]}, which iobench lacks. Remove it")
    if name in _RUN_NO_JOB:
        return option.error("with this, fio runs no job. Remove it")
    if name in _KNOWN:
        return option.refusal(_FIXES[name]) if name in _FIXES else option.refusal()
    close = difflib.get_close_matches(name.lower()[:80], _KNOWN | _ALIASES.keys(), n=1, cutoff=_ALIKE)
    advice = f"Did you mean '{close[0]}'?" if close else "Remove it"
    return option.error(f"iobench knows no such option of fio. {advice}")
