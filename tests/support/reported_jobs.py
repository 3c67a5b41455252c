"""Hangs and deaths from public bug reports, with model-labelled answers."""

from .stopped_jobs import ANY_RANK, SMALL_DISK, Answer, StoppedJob

PEER = r"127\.0\.0\.1:\d+"
SMALL_SHM = "mount -t tmpfs -o size=16m shm /dev/shm"
MISMATCH = "collective_mismatch"


def hangs(name, ranks, *answer, rule="hang", late=None, **more):
    return name, (StoppedJob("reported", name, ranks, **more), Answer(rule, *answer, late=late))


def dies(name, ranks, *answer, rule="crash", **more):
    return name, (StoppedJob("reported", name, ranks, True, **more), Answer(rule, *answer))


# Each re-creates the cause that is given in the issue or pull request on GitHub.
REPORTED = {
    "huggingface/trl#5415": hangs("backtracking", 2, 1, "parse_answer"),
    "karpathy/nanochat#371": hangs("no_shards", 2, 1, "documents"),
    "macrocosm-os/pretraining#226": hangs("request", 2, 0, "fetch_weights", PEER),
    "kubernetes-sigs/inference-perf#767": hangs("async_request", 0, None, "collect_rollouts", PEER),
    "huggingface/datasets#1672": hangs(
        "dataset_lock", 2, None, "load_dataset", r"builder\.lock.*held by"
    ),
    "huggingface/datasets#3983": hangs("polled_lock", 2, 1, "load_metric", r"metric\.lock"),
    "huggingface/huggingface_hub#2543": hangs(
        "soft_lock", 0, None, "download_model", r"model\.lock"
    ),
    "pytorch/pytorch#170679": hangs("build_baton", 2, None, "load_kernels", r"build\.lock"),
    "pytorch/pytorch#8091": hangs("world_too_large", 2, None, "join", "", "rendezvous"),
    "pytorch/pytorch#52848": hangs(
        "wrong_master", 0, None, "join", "connect to 127.0.0.1:23456", "rendezvous"
    ),
    "pytorch/pytorch#33148": hangs(
        "uneven_inputs", 2, 0, "end_epoch", "barrier.*all_reduce", rule=MISMATCH
    ),
    "Lightning-AI/pytorch-lightning#379": hangs(
        "early_stop", 2, 0, "write_results", "rank 1 waiting"
    ),
    "NVIDIA-NeMo/Automodel#2468": hangs(
        "skipped_backward", 2, 1, "finish", "barrier.*all_reduce", rule=MISMATCH
    ),
    "OpenPipe/ART#429": hangs("unfinished_tasks", 0, None, "flush_results", "queue"),
    "mlcommons/storage#391": hangs("partial_line", 2, 0, "follow_output", r"pipe.*sleep \(pid"),
    "dgrauet/ltx-2-mlx#92": hangs("unread_stderr", 2, 0, "encode_video", "yes.*full pipe"),
    "BrokenSource/ShaderFlow#13": hangs("full_pipes", 0, None, "write_frames", "full pipe.*cat"),
    "18F/domain-scan#157": hangs("logging_lock", 0, None, "emit", "worker.*lock.*forked"),
    "pytorch/pytorch#1355": hangs("endless_decoder", 2, 0, "read_image", "worker.*lock"),
    "python/cpython#96062": hangs(
        "killed_pool_worker",
        0,
        None,
        "featurize",
        "SIGKILL.*then hung at featurize_all",
        rule="crash",
        late=Answer("hang", None, "featurize_all", "pool"),
    ),
    "RadarML/red-rover#23": hangs(
        "dead_prefetcher",
        2,
        1,
        "decode_batch",
        "queue.*died of.*unpack",
        late=Answer("hang", 1, "next_batch", "empty queue"),
    ),
    "uqfoundation/pathos#266": hangs(
        "hang_at_exit",
        0,
        None,
        "check_loss",
        "the loss is nan",
        rule="crash",
        late=Answer("hang", None, "", "threads to end"),
    ),
    "wandb/wandb#592": hangs("prompt", 2, 0, "log_in", "terminal"),
    "EleutherAI/bergson#249": hangs("tracker_start", 2, 0, "start_tracker", "rank 1 waiting"),
    "wandb/wandb#7423": hangs(
        "gather_on_one", 2, 0, "log_gradients", "all_?gather.*all_reduce", rule=MISMATCH
    ),
    "pytorch/pytorch#5040": hangs(
        "shared_memory",
        0,
        None,
        "",
        "/dev/shm",
        "shared_memory",
        setup=SMALL_SHM,
        late=Answer("hang", None, "shared_memory", "DataLoader"),
    ),
    "pytorch/pytorch#14768": dies("kept_batches", 0, None, "", "limit of 256", "descriptors"),
    "pytorch/pytorch#59256": dies(
        "address_in_use", 0, None, "join", "23456.*(already in use|EADDRINUSE)"
    ),
    "NVIDIA/Megatron-LM#878": dies(
        "index_too_large", 2, 0, "build_index", r"small/index-\d", "disk_full", setup=SMALL_DISK
    ),
    "PrimeIntellect-ai/prime-diloco#68": dies(
        "unequal_sizes", 2, ANY_RANK, "reduce_metrics", "808 vs 8"
    ),
    "open-mmlab/mmpose#3111": dies(
        "unused_parameters", 2, ANY_RANK, "step", "Expected to have finished reduction"
    ),
    "lucidrains/stylegan2-pytorch#7": dies(
        "truncated_image", 2, 1, "load_image", "image file is truncated"
    ),
    "open-mmlab/mmrotate#601": dies(
        "missing_file", 0, None, "read_annotation", r"FileNotFoundError.*P0706\.txt"
    ),
    "huggingface/pytorch-image-models#1269": dies(
        "worker_segfault", 2, 1, "resize", "worker.*SIGSEGV"
    ),
    "MLI-lab/DeepDeWedge#40": dies("rewritten_samples", 2, 1, "load_subvolume", "UnpicklingError"),
}

MORE = {
    "k2-fsa/snowfall#152": dies("fewer_utterances", 0, 1, "", "rank 1 finished", rule=MISMATCH),
    "facebookresearch/detectron2#143": dies("spawned_loader", 0, 1, "load_picture", "truncated"),
    "pytorch/pytorch#10938": dies(
        "error_while_handling", 0, None, "read_chunk|load_png", "unpack|truncated"
    ),
    "tilezen/tilequeue#131": hangs(
        "dead_enqueuer",
        0,
        None,
        "enqueue",
        "bad coordinate",
        late=Answer("hang", None, "collect", "empty queue"),
    ),
    "meta-pytorch/data#1176": hangs(
        "prefetcher_shutdown", 0, None, "prefetch", "thread to end.*sleeps"
    ),
    "wandb/wandb#919": hangs("stuck_exit_hook", 0, None, "finish_run"),
    "Zulko/moviepy#684": hangs("broken_video", 2, 1, "probe_video", "yes.*full pipe"),
    "Kitware/dive#381": hangs("captured_output", 0, None, "log_step|captured_output", "full pipe"),
    "leggedrobotics/rsl_rl#150": hangs(
        "tracker_service", 2, 0, "init_tracker|reach_backend", "connect to 127.0.0.1:8443"
    ),
    "bigcode-project/Megatron-LM#27": dies(
        "tracker_time_out", 2, 1, "init_tracker", "TimeoutError"
    ),
    "arthur-ai/arthur-engine#1349": hangs("nested_submit", 2, 0, "submit_job", "future"),
    "Parsl/parsl#591": hangs("lock_taken_twice", 0, None, "launch_task", "lock"),
    "NVIDIA/nccl#479": hangs("both_send", 2, None, "exchange", "each other", "deadlock"),
    "pytorch/pytorch#145376": hangs(
        "group_on_one", 2, 1, "make_group", "new_group", rule=f"hang|{MISMATCH}"
    ),
    "pytorch/pytorch#89693": hangs("openmp_after_fork", 0, None, "convert", "forked"),
    "pytorch/pytorch#41197": hangs("background_generator", 0, None, "convert", "forked"),
    "pytorch/pytorch#3619": hangs("pool_after_fork", 0, None, "convert", "forked"),
    "maum-ai/hififace#21": dies(
        "growing_memory", 2, 1, "", "limit of 2.0 GiB.*rank 1 had grown", rule="oom", memory=2 << 30
    ),
    "ildoonet/tf-pose-estimation#674": dies(
        "batch_too_large", 0, None, "make_batch", "limit of 1.0 GiB", rule="oom", memory=1 << 30
    ),
}
