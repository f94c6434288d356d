"""fio's options, by what iobench does with each."""

from iobench.base.section import nearest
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
# The translation reads these.
TRANSLATED = names_in(
    """name description rw bs bsrange ba size filesize io_size number_ios loops nrfiles numjobs iodepth ioengine
    direct buffered runtime time_based ramp_time startdelay rwmixread rwmixwrite rate rate_iops fsync fdatasync
    end_fsync fsync_on_close sync overwrite fallocate create_on_open invalidate pre_read norandommap
    refill_buffers mem stonewall kb_base verify do_verify offset_increment file_service_type fadvise_hint
    iodepth_low openfiles mem_align"""
)
PLACES = names_in("""filename filename_format directory opendir unique_filename offset offset_align client""")
COMMANDS = names_in("exec_prerun exec_postrun trigger trigger-remote")
# They shape fio's reports, or how its own processes run.
IGNORED = names_in(
    """group_reporting new_group thread stats unit_base significant_figures disk_util unified_rw_reporting
    clocksource gtod_reduce gtod_cpu disable_lat disable_clat disable_slat disable_bw_measurement
    clat_percentiles lat_percentiles slat_percentiles percentile_list block_error_percentiles per_job_logs
    write_bw_log write_lat_log write_iops_log write_hist_log write_iolog bwavgtime iopsavgtime log_entries
    log_avg_msec log_hist_msec log_hist_coarseness log_max_value log_window_value log_offset log_prio
    log_issue_time log_compression log_compression_cpus log_store_compressed log_unix_epoch log_alternate_epoch
    log_alternate_epoch_clock_id job_start_clock_id randrepeat allrandrepeat randseed random_generator
    softrandommap scramble_buffers hugepage-size lockmem nice prio prioclass cpumask cpus_allowed
    cpus_allowed_policy numa_cpu_nodes numa_mem_policy cgroup cgroup_nodelete cgroup_weight uid gid ioscheduler
    unlink create_serialize create_fsync allow_file_create allow_mounted_write exitall exit_what
    exitall_on_error continue_on_error ignore_error error_dump max_latency rate_min rate_iops_min rate_cycle
    rate_ignore_thinktime steadystate steadystate_duration steadystate_ramp_time steadystate_check_interval
    iodepth_batch iodepth_batch_complete_min iodepth_batch_complete_max io_submit_mode serialize_overlap
    userspace_reap hipri hipri_percentage fixedbufs registerfiles sqthread_poll sqthread_poll_cpu nonvectored
    force_async verify_interval verify_offset verify_fatal verify_dump verify_async verify_async_cpus
    verify_backlog_batch verify_state_load verify_state_save experimental_verify buffer_compress_chunk
    dedupe_mode thinktime_spin thinktime_blocks thinktime_blocks_type thinktime_iotime flow_id flow_sleep
    latency_window latency_percentile latency_run"""
)
# Those of the command line alone.
OF_THE_COMMAND = names_in(
    """output output-format minimal append-terse terse-version eta eta-interval eta-newline status-interval
    readonly bandwidth-log debug alloc-size warnings-fatal max-jobs aux-path idle-prof section"""
)
# They change the load, unless they have this value.
HARMLESS_VALUES = {
    **dict.fromkeys(
        names_in("""zero_buffers buffer_compress_percentage dedupe_percentage dedupe_working_set_percentage
            dedupe_global thinktime fill_device file_append create_only verify_only verify_backlog bs_unaligned
            bs_is_seq_rand atomic nowait uncached write_barrier trim_percentage unlink_each_loop latency_target flow
            cmdprio_percentage zoneskip"""),
        "0",
    ),
    "percentage_random": "100",
    "random_distribution": "random",
    "rw_sequencer": "sequential",
    "rate_process": "linear",
    "lockfile": "none",
    "zonemode": "none",
    "write_hint": "none",
}
UNSUPPORTED = names_in(
    """bssplit wait_for buffer_pattern verify_pattern sync_file_range read_iolog read_iolog_chunked replay_no_stall
    replay_redirect replay_scale replay_align replay_time_scale replay_skip merge_blktrace_file
    merge_blktrace_scalars merge_blktrace_iters zonesize zonecapacity zonerange read_beyond_wp max_open_zones
    job_max_open_zones ignore_zone_limits zone_reset_threshold zone_reset_frequency trim_verify_zero
    trim_backlog trim_backlog_batch profile cmdprio cmdprio_class cmdprio_bssplit cmd_type server"""
)
# On a command line, these take no value from the next word.
SWITCHES = names_in(
    """time_based stonewall group_reporting new_group thread norandommap refill_buffers zero_buffers exitall
    exitall_on_error bs_unaligned userspace_reap hipri fixedbufs registerfiles sqthread_poll minimal
    append-terse readonly bandwidth-log warnings-fatal"""
)
_KNOWN = TRANSLATED | PLACES | COMMANDS | IGNORED | OF_THE_COMMAND | HARMLESS_VALUES.keys() | UNSUPPORTED


def known(option: Option, may_be_short: bool = False) -> Option:
    """Under its main name. A command line may give only the beginning of a name."""
    name = option.name.lower()
    spellings = [name, name.replace("-", "_")]
    if may_be_short:
        longer = {_ALIASES.get(one, one) for one in (*_KNOWN, *_ALIASES) if one.startswith(name)}
        spellings += longer if len(longer) == 1 else ()
    for spelling in spellings:
        if (main := _ALIASES.get(spelling, spelling)) in _KNOWN:
            return option._replace(name=main)
    advice = nearest(name, _KNOWN | _ALIASES.keys())
    raise option.error(f"iobench knows no such option of fio; {advice if advice.endswith('?') else 'remove it'}")
