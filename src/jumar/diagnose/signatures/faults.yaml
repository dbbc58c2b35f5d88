# Kind, then name, then the fields of jumar.diagnose.catalog.Signature. Patterns are Hyperscan's (no look-around).
# Of two signatures of one weight that match a line, the earlier one here wins.

device_fault:
  memory_ecc:
    weight: cause
    codes: [507053, 507054, 507055]
    match:
      - 'HBM MULTI BIT ECC ERROR|UCE ERROR|SUSPECT MEM ERROR'
      - '(?i)multi-bit ECC error'
      - 'uncorrectable ECC error|cudaErrorECCUncorrectable|CUDA_ERROR_ECC_UNCORRECTABLE'
      - 'NVRM: Xid \([^)]*\): (48|64|94|95|140),'
    cause: A device's memory has an uncorrectable error. This is hardware, not a lack of memory.
    fix: Resume on other devices, and have this one reset or replaced.
    retry: true
    bad_host: true
    any_level: true
  device_lost:
    weight: cause
    codes: [507010, EL0001]
    match:
      - 'task scheduler loses the heartbeat|lost heartbeat'
      - 'has fallen off the bus|GPU is lost|uncorrectable NVLink error'
      - 'NVRM: Xid \([^)]*\): (62|74|79|119|120),'
    cause: A device stopped answering its driver.
    fix: Resume on another host, and have the device reset. `npu-smi info -t health -i CARD -c CHIP` gives its state.
    retry: true
    bad_host: true
    any_level: true
  core_exception:
    weight: likely
    codes: [507015, 507016, 507018, 507035, 507036, 507042, 507043, 507044, 507045, 507049, 507050]
    match:
      - '(?i)(aicore|aivec|aicpu|ai core|vector core) (error )?(exception|execution is abnormal)'
      - 'fftsplus ai(core|vector) error|exception of (fftsplus )?ai(vec|core)\w* error'
      - 'CUDA error: (an illegal (memory access|instruction)|unspecified launch failure|misaligned address)'
    cause: A kernel raised an exception on the device. Either an operator got bad input, or the device is failing.
    fix: >-
      Resume. If it returns on the same device, replace the host; if at the same step, find the operator with
      ASCEND_LAUNCH_BLOCKING=1 (CUDA_LAUNCH_BLOCKING=1) and report it.
    retry: true
  device_error:
    weight: suspect
    codes: [507001, 507013, 507033, 507899, E39007]
    match:
      - 'DMA\) hardware execution error|there is a sdma error'
      - 'TsdOpen failed'
      - 'CUDA error: unknown error'
    cause: The device or its driver reported an error, and no lack of memory explains it.
    fix: Resume. If it returns on this host, check `npu-smi info` and the device's log under ~/ascend/log.
    retry: true
  core_timeout:
    weight: symptom  # a core also times out while it waits for a peer
    codes: [507014, 507017, 507034]
    match:
      - '(?i)(aicore|aicpu|vector core) (timeout|execution times out)'
    cause: A kernel did not finish on the device.
    fix: Resume. If it returns on the same device, replace the host; otherwise look for a rank that stopped earlier.
    retry: true

device_oom:
  allocation:
    weight: cause
    codes: [EL0004, EI0011]
    match:
      - '(NPU|CUDA|HIP) out of memory\. Tried to allocate'
      - 'Error: (NPU|CUDA) out of memory'
      - 'torch\.(cuda\.|npu\.)?OutOfMemoryError: '
      - 'CUDA [Ee]rror: out of memory|CUBLAS_STATUS_ALLOC_FAILED|Cuda failure (2 )?.out of memory'
      - '(error code is|error code:) ?2070(01|18)\b'
    cause: A device ran out of memory.
    fix: >-
      In training, lower ppo_max_token_len_per_gpu or the micro-batch, or turn on recomputation or offload. In rollout
      or at wake-up, lower gpu_memory_utilization, max_num_seqs or max_model_len. Or spread the model over more devices.
  kv_cache:
    weight: cause
    match:
      - 'No available memory for the cache blocks'
      - 'KV cache is needed, which is larger than the available'
      - 'larger than the maximum number of tokens that can be stored in KV cache'
      - 'Not enough memory\. Please try to increase --mem-fraction-static'
    cause: After the weights, too little device memory is left for the rollout's KV cache.
    fix: Raise gpu_memory_utilization or the rollout's tensor-parallel size, or lower max_model_len.
  taken_at_start:
    weight: cause
    match:
      - 'Free memory on device.{0,60} is less than desired'
      - 'The memory capacity is unbalanced|Error in memory profiling'
    cause: Less device memory was free when the rollout engine started than gpu_memory_utilization asks for.
    fix: Lower gpu_memory_utilization, offload the actor's parameters and optimizer, or end other users of the device.
  driver_allocation:
    weight: likely  # torch_npu frees its cache after this, and often succeeds
    codes: [207001, 207018]
    match:
      - 'driver error:out of memory'
      - 'halMem(Alloc|Create) failed.{0,120}drvRetCode=6\b'
      - 'Failed to CUDA calloc'
    cause: The driver could not allocate device memory, which operators and HCCL need beside PyTorch's own.
    fix: Lower gpu_memory_utilization, the micro-batch or HCCL_BUFFSIZE.

host_oom:
  killed:
    weight: cause
    match:
      - 'killed due to the node running low on memory|[1-9]0* Workers \(tasks / actors\) killed due to memory pressure'
      - 'ray\.exceptions\.OutOfMemoryError|RayOutOfMemoryError'
      - '[Oo]ut of memory: Kill(ed)? process|invoked oom-killer|oom-kill:constraint'
      - 'Detected \d+ oom.kill event|Exceeded job memory limit|task \d+: Out Of Memory'
      - '[Rr]eason: +OOMKilled'
    cause: A host ran out of main memory, and a process was killed for it.
    fix: >-
      Offload less to the host, use fewer data-loader and reward workers, or use more hosts. The peak usually comes
      when a checkpoint is loaded or saved.
    any_level: true
    in_services: true
  host_allocation:
    weight: likely
    match:
      - 'DefaultCPUAllocator: (can.t allocate|not enough) memory'
      - 'Cannot allocate memory|std::bad_alloc'
      - '(^|[ .])_?(Array|Arrow)?MemoryError(:|\r?$)'
      - 'aclrtMallocHost\w* failed|halHostMemAlloc failed'
    cause: A host could not allocate main memory.
    fix: Offload less to the host, use fewer workers, or raise the container's memory limit.
  shared_memory:
    weight: cause
    match:
      - 'insufficient shared memory|out of shared memory'
      - 'unable to (write to file|allocate shared memory).{0,40}</torch_'
      - 'Error while creating shared memory segment'
      - 'ObjectStoreFullError'
    cause: Shared memory (/dev/shm, where Ray's object store lives too) ran out.
    fix: Give the container more with --shm-size or --ipc=host, or use fewer data-loader workers.
  sigkill:
    weight: loss
    match:
      - 'Signal 9 \(SIGKILL\) received by PID|failed \(exitcode: -9\)'
      - 'line \d+: +\d+ Killed|^Killed\r?$|DataLoader worker \(pid \d+\) is killed by signal: Killed'
    cause: A process got SIGKILL and left no error. That is most often the kernel's out-of-memory killer.
    fix: Look for "Killed process" in `dmesg -T` on that host. If it is there, use less main memory.
    retry: true
    ends: true

disk:
  full:
    weight: cause
    match:
      - 'No space left on device|Disk quota exceeded|\bENOSPC\b|OutOfDiskError|Not enough (free )?disk space'
      - 'PytorchStreamWriter failed writing file|unexpected pos \d+ vs \d+'
      - '\[Errno 27\] File too large|RuntimeError: basic_ios::clear: iostream error'
    cause: The file system refused a write. It is full, or over a quota or size limit.
    fix: Free space or move the output, keep fewer checkpoints, and resume from the last complete one.
    in_services: true
  unwritable:
    weight: likely
    match:
      - 'Read-only file system|PermissionError: \[Errno 13\]'
      - 'inline_container\.cc:\d+\] \. open file failed|RuntimeError: File \S+ cannot be opened'
    cause: The file system refused access to a file.
    fix: Check the path's owner and how it is mounted, on every host.
  failing:
    weight: likely
    match: ['\[Errno 5\] Input/output error|Stale file handle|\[Errno 107\] Transport endpoint']
    cause: The file system failed an operation, as a network mount does when it loses its server.
    fix: Check the mount on that host, and resume.
    retry: true

port_in_use:
  port:
    weight: likely
    match:
      - 'EADDRINUSE|[Aa]ddress already in use'
      - 'Could not find a free port|Ray is trying to start at .{0,80}but is already running'
    cause: A port that the job needs is held by another process.
    fix: End leftover processes, or choose another port, and retry.
    retry: true
  hccl_port:
    weight: likely  # listening fails on a link that is down, too
    codes: [EI0019, EI0020, EJ0003]
    match:
      - '(has|have) (already )?been bound|Failed to bind the IP port|host nic listen start failed'
      - 'listen on ip\S+ and specific port\S+ fail'
    cause: HCCL's fixed port is held by another job, or by another process of this one on the same device.
    fix: Set HCCL_HOST_SOCKET_PORT_RANGE and HCCL_NPU_SOCKET_PORT_RANGE to auto before Ray starts.
  device_held:
    weight: cause
    codes: [EJ0001]
    match: ['Maybe the last training process is running']
    cause: HCCL's service on the device is still held by an earlier process.
    fix: End the earlier run's processes on every host, wait ten seconds, and retry.
    retry: true

network:
  link_down:
    weight: cause
    match:
      - 'ra rdev init failed, ret\(-67\)'  # ENOLINK
      - '(?i)(network port|port link|rdma link|link status) is (link ?)?down'
    cause: A device's network port is down.
    fix: Check `hccn_tool -i N -link -g`, the optical module and the switch port on that host, or use another host.
    bad_host: true
  device_link:
    weight: cause
    codes: [507056]
    match: ['HCCS LINK ERROR|UB LINK ERROR']
    cause: The direct link between two devices failed.
    fix: Resume on another host, and have this one checked.
    retry: true
    bad_host: true
  loopback:
    weight: cause
    match: ['connectFullMesh failed.{0,250}remote=\[(127\.|::1\])']
    cause: Gloo offered its loopback address to other hosts, because the host's name does not resolve to a real one.
    fix: Set GLOO_SOCKET_IFNAME and HCCL_SOCKET_IFNAME to the cluster's interface on every host, before Ray starts.
  interface:
    weight: cause
    match:
      - 'Unable to find (address|interface) for'
      - 'no socket interface found|No interface found'
      - '(?i)(get|find) host ip fail|Env config "?HCCL_SOCKET_IFNAME.{0,80}invalid'
      - 'EI0001.{0,160}HCCL_(SOCKET_IFNAME|IF_IP)'
      - 'ss1\.ss_family == ss2\.ss_family'
    cause: The network interface chosen for collectives does not exist on this host, or does not suit the others.
    fix: Set GLOO_SOCKET_IFNAME and HCCL_SOCKET_IFNAME (NCCL_SOCKET_IFNAME) to the cluster's interface on each host.
    any_level: true
  tls:
    weight: cause
    match: ['EI0016.{0,160}(tls|TLS)', '(?i)tls (switch|status|config\w*).{0,40}inconsistent']
    cause: The devices' TLS switches differ, so HCCL cannot connect them.
    fix: Compare `hccn_tool -i N -tls -g` on every device, and set them alike.
  completion_error:
    weight: symptom  # also follows a peer's exit
    codes: [EI0012, EI0013, EI0018, 507904]
    match:
      - '(?i)error cqe (occurred|status)|cqe err(or)? stat'
      - 'HCCL OP RETRY FAILED'
      - 'NET/IB ?: Got (completion|async)|IBV_WC_RETRY_EXC_ERR'
    cause: A transfer between two devices failed, and no rank shows an earlier error.
    fix: Resume. If the same pair fails again, check their links (`hccn_tool -i N -link_stat -g`) and switch ports.
    retry: true
    any_level: true
  unreachable:
    weight: symptom
    codes: [EI0009, EI0010, EJ0002]
    match:
      - 'No route to host|Network is unreachable|Network is down'
      - 'connectFullMesh failed|nccl(System|Internal)Error|NCCL error.{0,120}(internal|system) error'
    cause: One host or device could not reach another.
    fix: Check the links, firewalls and interface settings between them, and resume.
    retry: true
  download:
    weight: likely
    match:
      - 'We couldn.t connect to .https|LocalEntryNotFoundError|NameResolutionError'
      - 'gaierror: |ConnectionError: .{0,40}HTTPSConnectionPool|wandb\.errors\.\w*\.?CommError'
    cause: A host name did not resolve, or a download could not connect.
    fix: Use local paths or a mirror for models and data, turn off online loggers, and check /etc/hosts.

collective_timeout:
  hccl_setup:
    weight: symptom
    codes: [EI0006, EI0015]
    match:
      - 'Getting socket times out'
      - '(?i)wait socket establish timeout|topo exchange (server|agent).{0,40}timeout'
    cause: A rank did not join the collective within HCCL's connection timeout, and no rank shows an earlier error.
    fix: Retry with a larger HCCL_CONNECT_TIMEOUT on every host. If it returns, find where the late rank is stuck.
    retry: true
  collective:
    weight: symptom
    codes: [EI0002, 107019, 107020, 507046, 507047, 507048]
    match:
      - 'Notify register times out|Task run failed.{0,160}Notify Wait'
      - 'Watchdog caught collective operation timeout|watchdog got stuck|ProcessGroupHCCL watchdog hang'
      - 'Timed out waiting \d+ms for (recv|send)|failed to pass monitoredBarrier|Application timeout caused pair closure'
      - 'RPC call to \w+ timed out|Watchdog timeout \(self'
    cause: A collective timed out waiting for a rank, and no rank shows an earlier error.
    fix: >-
      Resume. If it returns, take stacks (py-spy dump) and CANN's log from the rank that did not time out, before
      raising HCCL_EXEC_TIMEOUT.
    retry: true
  silent_rank:
    weight: symptom
    match: ['ExceptionType:\[(Heartbeat Lost|Stuck) Occurred']
    cause: HCCL's heartbeat names a rank that stopped answering, and no rank shows an earlier error.
    fix: Resume. If it returns, read the logs of the host in the quoted line.
    retry: true
  rendezvous:
    weight: symptom
    match:
      - 'Timed out after \d+ seconds waiting for clients|client socket has timed out|RendezvousTimeoutError'
      - 'wait timeout after \d+ms|Error: Socket Timeout|Timed out initializing process group'
      - 'Timed out waiting for engine|Did not receive response from front-end process'
    cause: Not every rank reached the rendezvous in time, and none shows an earlier error.
    fix: Retry. If it returns, check that every host started, and can reach the first host's address and port.
    retry: true

ray_cluster:
  node_dead:
    weight: symptom
    match:
      - 'has been marked dead because|because its node has died|NodeDiedError|LocalRayletDiedError'
      - 'health check failed due to missing too many heartbeats|Node is dead because the health check failed'
      - 'Raylet is terminated.{0,40}unexpected|Some Ray subprocesses exited unexpectedly'
      - 'raylet exited immediately because'
    cause: A Ray node died or stopped answering, and took its workers with it.
    fix: Restart Ray and resume. If the same host drops out again, replace it, and read its raylet.out and `dmesg -T`.
    retry: true
    any_level: true
    ends: true
  head_lost:
    weight: symptom
    match:
      - 'Failed to connect to GCS|GCS may have been killed|Lost connection to GCS|Unable to connect to GCS'
      - 'Could not find any running Ray instance|Timed out waiting for GCS|Failed to connect to Ray cluster'
      - 'Failed to register worker|Unable to register worker with raylet|because the local raylet (failed|died)|node timed out during startup'
    cause: Ray's head or the local raylet did not answer.
    fix: Restart Ray on every host and resume. If it returns, read gcs_server.out and raylet.out on the head.
    retry: true
  worker_start:
    weight: symptom
    match: ['have not registered within the timeout|RuntimeEnvSetupError|failed to get register_center_actor']
    cause: Ray could not start its workers.
    fix: Read raylet.err and runtime_env_agent.log on that host. A slow shared disk can cause this too.
    retry: true
  internal_check:
    weight: symptom
    match: [' C \d+ \d+\] .{0,160}Check failed']
    cause: Ray failed one of its own checks, and ended the process.
    fix: Resume. If it returns, search Ray's issues for the quoted line, or change Ray's version.
    retry: true
    ends: true
  too_few_devices:
    weight: cause
    match:
      - 'Total available [GN]PUs [\d.]+ is less than total desired'
      - 'cannot be satisfied in this ray cluster|number of required [GN]PUs exceeds'
      - 'ActorUnschedulableError|Cannot provide a placement group|no enough nodes for request'
    cause: The Ray cluster has fewer free devices than the run asks for.
    fix: Compare `ray status` with nnodes and n_gpus_per_node. Every host must have joined, with its NPU resource.
  unschedulable:
    weight: loss
    match: ['No available node types can fulfill resource request']
    cause: The run waits for resources that no Ray node has.
    fix: Compare `ray status` with the request in the quoted line.
  worker_dead:
    weight: loss
    match:
      - 'A worker died or was killed|Worker exit type: (SYSTEM_ERROR|NODE_OUT)'
      - '(ActorDiedError|RayActorError): The actor died unexpectedly'
      - '(ActorUnavailableError|WorkerCrashedError|OwnerDiedError|ObjectLostError)(\)?: )'
    cause: A Ray worker died without logging why. It was killed from outside, or it crashed.
    fix: Resume. If it returns, look in `dmesg -T` on that host for the out-of-memory killer.
    retry: true
    any_level: true
    ends: true
  peer_gone:
    weight: loss
    codes: [507057]
    match:
      - 'Connection closed by peer|gloo.{0,80}(Connection reset by peer|Broken pipe|Read error)'
      - 'ncclRemoteError|remote process exited|SUSPECT REMOTE ERROR'
      - 'DistNetworkError: (Connection reset|[Ff]ailed to recv|Broken pipe)'
    cause: A peer process went away, and these logs do not say why.
    fix: Resume. If it returns, add the logs of the peer's host.
    retry: true

version_mismatch:
  binary:
    weight: likely
    match:
      - 'undefined symbol: |version .(GLIBC|GLIBCXX|CXXABI)_[\d.]+. not found'
      - 'numpy\.dtype size changed|_ARRAY_API not found|numpy\.core\.multiarray failed to import'
      - 'operator torchvision::\w+ does not exist|compiled with different CUDA'
    cause: A compiled library was built against other versions than those installed.
    fix: Install one matching set of CANN, torch, torch_npu and the packages built on them. pip may have replaced torch.
  stated:
    weight: cause
    codes: [EI0008, E30006]
    match:
      - 'cann version is too low|hdk version is too low'
      - 'Version mismatch: The cluster was started with'
      - 'driver version is insufficient|NVIDIA driver on your system is too old|Driver/library version mismatch'
      - 'but Transformers does not recognize this architecture|does not match the installed version.s device type'
      - 'Invalid vllm version \S+ found|TensorDict does not support membership checks'
    in_error:
      - 'is required for a normal functioning|version \S+ (is )?not supported|requires vLLM >='
    cause: A component says that the version of another does not suit it.
    fix: Install the versions of one stack, alike on every host.
  interface_changed:
    weight: likely
    match:
      - 'ImportError: cannot import name'
      - 'Error: No module named .(vllm|vllm_ascend|sglang|megatron\.core|transformers|torch|torch_npu|verl|mindspeed|triton)\.'
      - 'AttributeError: (module|type object|._OpNamespace.) .{0,80}has no attribute'
      - 'AttributeError: .\w+(Config|Runner|Worker|Args|Metadata|Tokenizer\w*). object has no attribute'
      - 'TypeError: .{0,120}(got an unexpected keyword argument|required positional argument|positional arguments? but)'
      - 'is already used by a Transformers config|was removed in the NumPy|Feature type .\w+. not found'
    cause: One package uses a name or argument that the installed version of another does not have.
    fix: Install the versions of one stack. The traceback's last frames name the two packages.
  weight_name:
    weight: likely
    match: ['KeyError: .[\w.]*(layers\.\d+\.|\.(weight|bias))']
    cause: The engine's model code does not know a weight's name, so it does not match what wrote these weights.
    fix: Use an engine version that supports this model, or the quantizer version that the engine expects.

missing_environment:
  cann:
    weight: cause
    match:
      - 'lib(hccl|ascend\w*|acl\w*|atb|opapi|asdops|mki|runtime|ge_\w+|graph|drvdsmi_host)\.so[.\d]*: cannot open shared'
      - 'No module named .(tbe|te|acl).|ASCEND_(HOME|OPP)_PATH.{0,40}(not set|not found|invalid)'
    in_error:
      - '[Pp]lease (run|check|execute).{0,80}set_env\.sh'
    cause: CANN, its NNAL package or the driver is not on this process's paths.
    fix: >-
      Source CANN's and NNAL's set_env.sh before Ray starts, on every host; in a container, mount the driver too.
  no_device:
    weight: cause
    codes: [207004, 507008]
    match:
      - 'number of visible devices \(0\)|Failed to infer device type'
      - 'Failed to obtain the SOC version'
      - 'No (CUDA GPUs|NPUs?) (are|is) available|Found no NVIDIA driver|no CUDA-capable device'
      - 'Torch not compiled with CUDA enabled|dcmi mod(el|ule) initializ(e|ed) failed'
    cause: The process sees no device.
    fix: Pass /dev/davinci* and the driver into the container; check `npu-smi info` and ASCEND_RT_VISIBLE_DEVICES there.
  package:
    weight: likely
    match:
      - 'ModuleNotFoundError: |PackageNotFoundError: |cannot open shared object file'
      - 'ImportError: .{0,160}(not installed|pip install|requires)'
      - 'cannot allocate memory in static TLS block'
      - 'fatal error: \S+\.h: No such file|Failed to find C compiler|Failed to open lib[\w-]+\.so'
    in_error:
      - '(allocator|kernel|backend|[Ff]lash.?[Aa]tt\w+)s? (is|are) not (available|installed)'
    cause: A package or library is not installed, or cannot be loaded, on this host.
    fix: Install what the quoted line names, in the environment that Ray starts from, on every host.
  cann_start:
    weight: suspect
    codes: [EC0010, 500001]
    match: ['GEInitialize failed|Failed to init tbe|init env failed']
    cause: CANN's compiler could not start. It usually lacks a Python package, its kernels, or its set_env.sh.
    fix: >-
      Source set_env.sh without overwriting PYTHONPATH afterwards; install this device's kernels package, and CANN's
      Python needs (decorator, scipy, attrs, psutil, and a NumPy that it supports).
  program:
    weight: echo  # scripts often go on after it
    match: ['(sh|line \d+): \S+: (command not found|No such file or directory)']
    cause: The shell could not find a program or script.
    fix: Check the path in the quoted line on that host.

parallel_layout:
  indivisible:
    weight: cause
    match:
      - 'AssertionError: \d+ is not divisible by \d+'
      - 'Tensor parallel size \d+ is greater than the number of experts|caused by too large tensor parallel size'
      - 'must be less than or equal to the number of visible devices'
      - 'Mesh should not be bigger than default world size|World size \(\d+\) is larger than the number of available'
    in_error:
      - '(?i)(heads|layers|experts|world.size|hidden.size|vocab|_size_per_partition).{0,80}(divisible|multiple of|divided)'
      - '(?i)(divisible|multiple of).{0,40}(tensor|pipeline|expert|context|sequence|\b(tp|pp|ep|cp|sp))[_ -]?(model_|model )?(parallel|size|world)'
    cause: The parallel sizes do not divide the model or the devices.
    fix: Choose sizes that divide the numbers in the quoted line. `jumar plan` lists layouts that do.

config:
  hydra:
    weight: cause
    match:
      - 'Could not (override|append to config|delete from config)|Key .\w+. is not in struct|Key .\w+. not in .\w+'
      - 'omegaconf\.errors\.\w+: |Missing mandatory value|MissingConfigException|ConfigCompositionException'
      - 'OverrideParseException|LexerNoViableAltException|(mismatched|extraneous|no viable alternative at) input .'
      - 'Error parsing override|Cannot find primary config|In .\S+.: Could not find .|Interpolation key .\S+. not found'
      - 'error: (unrecognized arguments|argument -|the following arguments are required)'
    cause: A setting's name or value is not one that this version accepts.
    fix: Correct the setting in the quoted line. `jumar check` finds such mistakes before a launch.
    ends: true
  batch:
    weight: cause
    match:
      - 'only support equal chunk|AssertionError: \d+ % \d+ != 0'
      - 'Please set at least one of|You have set both .{0,120}AND'
      - 'max_token_len must be greater than the sequence length'
    in_error:
      - 'batch.size.{0,100}(divisible|must be >=|should be (larger|greater))'
    cause: The batch settings do not fit each other or the number of devices.
    fix: Change the sizes in the quoted line. `jumar check` gives the nearest valid values.
  lengths:
    weight: cause
    match:
      - 'max_num_batched_tokens \(\d+\) (is smaller than|must be greater)|max_num_batched_tokens is smaller than'
      - 'max_model_len \(\d+\) (is greater than|should be less)|model context length should be greater'
    cause: The rollout's length limits contradict each other or the model.
    fix: Set max_model_len to prompt plus response length, and max_num_batched_tokens to at least that.
  hccl_buffer:
    weight: cause
    match: ['HCCL_BUFFSIZE is too (SMALL|small)']
    cause: HCCL_BUFFSIZE is smaller than the MoE dispatch needs for this batch and expert layout.
    fix: Set it above the figure in the message, on every host before Ray starts, or lower the batch.
  variable:
    weight: likely
    codes: [EI0001, EI0004, EI0014, EI0016, EI0017, 107001]
    match:
      - 'Expandable segments are not compatible with memory pool|Unrecognized CachingAllocator option'
      - 'Duplicate GPU detected|invalid device ordinal'
      - 'Please don.t set ROCR_VISIBLE_DEVICES|Cannot re-initialize (NPU|CUDA) in forked'
    cause: An environment variable, rank table or device number has a value that the library refuses.
    fix: Correct what the quoted line names, on every host before Ray starts.
  streams:
    weight: likely
    codes: [EI0007, EL0009, 207005, 207007, 207008, 207009]
    match: ['insufficient available streams|Alloc sq cq fail|[Ss]tream resources are insufficient']
    cause: The device ran out of streams, events or other queues, which graph capture and each communicator use.
    fix: Capture fewer graph sizes (cudagraph_capture_sizes), or set HCCL_OP_EXPANSION_MODE=AIV or enforce_eager.
  ranks_disagree:
    weight: likely
    codes: [EI0005]
    match: ['Detected mismatch between collectives']
    cause: The ranks called one collective with different arguments.
    fix: Give every host the same settings and variables, and every rank the same number of micro-batches.
  limits:
    weight: likely
    match: ['Too many open files|can.t start new thread|pthread_create failed|thread: Resource temporarily unavailable']
    cause: The process reached its limit of open files or threads.
    fix: Raise `ulimit -n` and `ulimit -u` (or the container's pids limit) before Ray starts.
  refused_setting:
    weight: likely
    match:
      - 'validation errors? for \w+(Config|Args)'
      - 'HFValidationError|Repo id must (be in the form|use alphanumeric)|trust_remote_code=True. to allow'
      - 'Custom module file not found|Reward function (file )?.{0,200} not found|api_key not configured'
      - 'AF_UNIX path length cannot exceed|ModelSlim Quantization Config Not Found|Cannot find the config file for'
      - 'Sleep mode can only be used for one instance'
    cause: A setting was refused. A path may not exist on this host.
    fix: Correct the setting that the quoted line, or the one after it, names.
  advised_setting:
    weight: suspect
    in_error:
      - 'Please (set|unset|disable|enable) |cannot be enabled|incompatible with'
    cause: A component refused a setting, or a combination of settings.
    fix: Follow the advice in the quoted line.
    fallback: true
  reward_code:
    weight: likely
    frame: 'in (\w*compute_score\w*|_call_with_kwargs\w*|load_extern_\w+|get_custom_reward_fn)\b|/reward\.py", line \d+, in <module>'
    cause: The reward function raised an exception.
    fix: Correct the reward code at the traceback's last frame. It must cope with any response, even an empty one.
  checked_setting:
    weight: likely
    frame: 'in (_?validate\w*(config|args)|__post_init__|create_engine_config|_?verify_\w+|check_and_update_config|check_server_args)\b|/(omegaconf|verl/workers/config)/'
    cause: A check of the settings failed.
    fix: Correct the setting that the quoted line names. `jumar check` finds most of these before a launch.

data:
  overlong:
    weight: cause
    match:
      - 'sequence_length=\d+ is larger than max_length|Prompt length \(?\d+\)? (is longer than|leaves no room|exceeds)'
    cause: A prompt is longer than the run allows.
    fix: Set data.filter_overlong_prompts=True, or raise data.max_prompt_length.
  overlong_request:
    weight: likely
    match: ['is longer than the maximum model length|is longer than the model.s context length']
    cause: A prompt is longer than the engine's max_model_len.
    fix: Filter overlong prompts, or raise max_model_len.
  no_reward:
    weight: cause
    match: ['Reward function is not implemented for']
    cause: The data has a data_source for which there is no reward function.
    fix: Give a custom reward function, or use a data_source that verl knows.
  empty:
    weight: cause
    match: ['(Train|Validation) dataloader is empty|num_samples should be a positive integer']
    cause: Fewer rows than one batch are left, perhaps after overlong prompts were filtered out.
    fix: Use more rows, a smaller train_batch_size or a larger max_prompt_length.
  unreadable_table:
    weight: likely
    match:
      - 'Parquet magic bytes not found|ArrowInvalid: |ArrowNotImplementedError: |DatasetGeneration(Cast)?Error: '
      - 'FileNotFoundError: .{0,300}\.(parquet|jsonl|arrow)\b|features can.t be aligned'
      - 'KeyError: .(prompt|reward_model|ground_truth|data_source|extra_info).'
      - 'jinja2\.exceptions\.\w+: |Image features and image tokens do not match'
    cause: A data file is missing, damaged, or lacks what verl reads from it.
    fix: Check the file on every host. `jumar prepare` writes a table in verl's form.
  loading:
    weight: likely
    frame: '/(datasets|pyarrow|utils/dataset)/'
    cause: Loading the data raised an exception.
    fix: Check the data files' paths, columns and types against the quoted line.

checkpoint:
  damaged:
    weight: cause
    match:
      - 'PytorchStreamReader failed|failed finding central directory|invalid load key|pickle data was truncated'
      - 'Error while deserializing header|MetadataIncompleteBuffer|HeaderTooLarge|InvalidHeaderDeserialization'
    cause: A weight or checkpoint file is cut short or damaged.
    fix: Download the file again, or resume from the checkpoint before it.
  absent:
    weight: likely
    match:
      - 'FileNotFoundError: .{0,300}(global_step_\d+|\.safetensors|\.distcp|\.metadata|\.pt\b)'
      - 'Checkpoint path \S+ does not exist|is not a distributed checkpoint|checkpoint metadata not found'
      - 'no file named (pytorch_model|model\.safetensors)|Cannot find any model weights'
    cause: A file of the checkpoint is missing on this host.
    fix: Resume from a complete checkpoint on a shared disk. FSDP's shards also need the device count that wrote them.
  misfit:
    weight: likely
    match:
      - 'Error\(s\) in loading state_dict|Missing key in checkpoint state_dict|size mismatch for \S+: copying'
      - 'CheckpointingException: |Weights only load failed|weights were not initialized from checkpoint'
      - 'Detected deprecated Megatron checkpoint layout|Attempted to load weight|There is no module or parameter named'
    cause: The checkpoint does not fit this model or this version's loader.
    fix: Load it with the model, layout and versions that wrote it, or convert it.
  restoring:
    weight: likely
    frame: 'in (_?load_checkpoint|load_state_dict|_?load_weights|weight_loader|_legacy_load)\b'
    cause: Loading weights or training state raised an exception.
    fix: Check that the checkpoint is complete and was written for this model and layout.

unsupported_op:
  operator:
    weight: cause
    codes: [EZ3002, EZ3003]
    match:
      - 'not implemented for DT_|should be in dtype support list|not in libopapi\.so'
      - '[Oo]p(type)? \S+ does not has any binary|Cannot find bin of op'
      - 'Could not run .\w+::.{0,80} with arguments from the|no kernel image is available'
      - 'Error: "\w+" not implemented for .|FlashAttention only support|Bfloat16 is only supported on'
    cause: An operator does not exist for this data type or device in this build.
    fix: Use a supported type (usually bfloat16), or install the CANN kernels package for this device and version.
  feature:
    weight: suspect
    codes: [EZ1001, 161002, 207000, 561003, 561103]
    match:
      - 'ERR0\d007 '
      - 'Model architectures .{0,120}are not supported|(quantization|Quantization).{0,60}not supported'
      - 'torch\._dynamo\.exc\.(Unsupported|BackendCompilerFailed)'
    cause: An operator or feature refused what it was given, on this device or in this build.
    fix: Turn off the feature that the quoted line names (enforce_eager rules out graph mode), or use a newer stack.
  not_implemented:
    weight: suspect
    in_error:
      - 'not (yet |currently )?support|[Uu]nsupported'
    cause: Something that the run asks for is not supported in this build or on this device.
    fix: Turn off the feature that the quoted line names, or use a stack that has it.
    fallback: true
    by_frames: true

numerics:
  not_finite:
    weight: likely
    match:
      - '/(grad_norm|pg_loss|vf_loss|loss): ?(np\.float\d+\()?-?(nan|inf)\b'
      - '(grad norm|lm loss|.grad_norm.|.loss.): .?(nan|NAN|inf)\b|grad_norm is not finite'
    cause: The loss or the gradient is not finite, so updates are skipped or spoil the weights.
    fix: >-
      Stop, and go back to a checkpoint from before it began. Compare with a smaller layout, and check the learning
      rate, the micro-batch and the rewards.
    any_level: true
    recurring: true
  raised:
    weight: cause
    match:
      - 'probability tensor contains either|found NaN in local|Unexpected result (nan|inf)'
      - 'returned nan values in its|gradients from .parameters. is non-finite|Detected errors during sampling! NaN'
    cause: The model produced NaN or infinite values.
    fix: Go back to an earlier checkpoint, and check the learning rate, the data type and the weights given to rollout.

unknown:
  exception:
    weight: suspect
    match:
      - '(^|[ \]m.])(Value|Key|Type|Index|Attribute|Name|Assertion|ZeroDivision|NotImplemented|FileNotFound|Import|Syntax|Indentation|UnboundLocal|Recursion|Overflow|JSONDecode|UnicodeDecode)Error(: |\r?$)'
    cause: &raised The run raised an exception that Jumar does not know.
    fix: &traceback Read the traceback above the quoted line.
    fallback: true
    by_frames: true
  other_exception:
    weight: symptom
    match: ['(^|[ \]m.])[A-Z][A-Za-z]*(Error|Exception): ', '(^|[ \]m])Exception: ']
    cause: *raised
    fix: *traceback
    fallback: true
    by_frames: true
  nothing_there:
    weight: symptom  # usual while half-built objects are torn down
    match: ['Error: .NoneType. object']
    cause: *raised
    fix: *traceback
    by_frames: true
  kernel_assertion:
    weight: suspect
    match: ['CUDA error: device-side assert']
    cause: A kernel refused its input, usually an index out of range or probabilities that are NaN.
    fix: Run again with CUDA_LAUNCH_BLOCKING=1 to find the operator, and check the vocabulary size and the lengths.
  crash:
    weight: symptom
    match:
      - 'Fatal Python error: (Segmentation|Bus error|Illegal)|SIG(SEGV|BUS|ILL) received|Signal 11 \(SIGSEGV\)'
      - 'Segmentation fault|double free or corruption|Illegal instruction +\(core'
    cause: A process crashed in native code.
    fix: Resume. If it returns, the stack under the quoted line names the library.
    retry: true
    ends: true
  stopped:
    weight: loss
    match: ['CANCELLED AT .{0,30}DUE TO|Received (signal )?(15|Signals\.SIG\w+) death signal|^KeyboardInterrupt']
    cause: The job was stopped from outside, by a user or a scheduler.
    fix: Resume it.
    retry: true
    any_level: true
  job_failed:
    weight: echo
    match: ['Error executing job|ChildFailedError|Job .\S+. failed']
    cause: &echoes The run failed, but these logs hold only the echoes of the error.
    fix: &more Add the other hosts' logs, Ray's session logs and CANN's (~/ascend/log).
    ends: true
    fails_job: true
  process_failed:
    weight: echo
    match:
      - 'ERR99999|RayTaskError\(\w*\)?|error raised in its creation task'
      - 'Engine core initialization failed|EngineDeadError|EngineCore (failed|encountered)|Engine process failed'
      - 'WorkerProc (initialization failed|failed to start|hit an exception)|Worker proc \S+ died unexpectedly'
      - 'Scheduler hit an exception|Received sigquit from a child'
      - 'terminate called after throwing|taking the entire process down|Fatal Python error: Aborted'
    cause: *echoes
    fix: *more
    ends: true
  wrapper:
    weight: echo
    match:
      - '(NPU|OPS|HCCL|ACL) function error|HCCL error in|ACL stream synchronize failed|The Inner error is reported as'
      - 'watchdog thread terminated with exception|NCCL error in|communicator was aborted|FORCE STOP'
      - 'ERR0\d{4} [A-Z]+ |E[A-Z0-9]\d{4}(: |\[PID|\): )|call acl\w+ failed'
      - 'Caught \w+ in DataLoader worker|DataLoader worker \(pid.{0,30}(is killed by signal|exited unexpectedly)'
      - '(BrokenPipe|ConnectionReset|ConnectionRefused|EOF|Cancelled|TaskCancelled|RayChannel\w*)Error'
      - 'no materializable trajectories'
      - 'Worker failed with error|Executor failed|RuntimeError: cancelled|CheckpointException|InstantiationException'
    cause: A call failed, and these logs do not say why.
    fix: Read the lines after the quoted one, and add the other hosts' logs and CANN's (~/ascend/log).
  error_line:
    weight: echo
    match:
      - '(^|[ \t\[:])(ERROR|FATAL|CRITICAL)[ \t\]:]|\[[EF]\d{3,4} \d\d:|\[FUNC:\w+\]\[FILE:'
      - 'Traceback \(most recent call last\)|\(core dumped\)|^[Ee]rror: |slurmstepd: error: |srun: error: '
    cause: An error that Jumar does not know was logged, and the logs show no progress after it.
    fallback: true

none:
  harmless:
    weight: harmless
    match:
      - 'main process disappeared|leaked (shared_memory|semaphore)|Python is likely shutting down'
      - '-smi: (command )?not found|Could not import AscendCL|Failed to detect NPU type'
      - 'Failed to (import (from )?(vllm\._C|Triton kernels)|establish connection to the metrics exporter)'
      - 'Unable to register cu\w+ factory'
  finished:
    weight: finished
    match: ['Final validation metrics|Training Progress: 100%.{0,300}<00:00,|Job .\S+. succeeded|\[after training is done\]']
    any_level: true
