from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
PARAM_TYPE_BOOL: ParamType
PARAM_TYPE_FLOAT: ParamType
PARAM_TYPE_INT: ParamType
PARAM_TYPE_SIZE: ParamType
PARAM_TYPE_STRING: ParamType
PARAM_TYPE_UNSPECIFIED: ParamType

class DescribeRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Description(_message.Message):
    __slots__ = ["cases", "gpu_features", "library", "model", "name", "params", "summary"]
    CASES_FIELD_NUMBER: _ClassVar[int]
    GPU_FEATURES_FIELD_NUMBER: _ClassVar[int]
    LIBRARY_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    cases: _containers.RepeatedScalarFieldContainer[str]
    gpu_features: _containers.RepeatedScalarFieldContainer[str]
    library: str
    model: bool
    name: str
    params: _containers.RepeatedCompositeFieldContainer[Param]
    summary: str
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., params: _Optional[_Iterable[_Union[Param, _Mapping]]] = ..., cases: _Optional[_Iterable[str]] = ..., library: _Optional[str] = ..., model: bool = ..., gpu_features: _Optional[_Iterable[str]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ["cases", "device", "nodes", "params", "world_size"]
    class ParamsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CASES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    cases: _containers.RepeatedScalarFieldContainer[str]
    device: str
    nodes: int
    params: _containers.ScalarMap[str, str]
    world_size: int
    def __init__(self, params: _Optional[_Mapping[str, str]] = ..., device: _Optional[str] = ..., world_size: _Optional[int] = ..., cases: _Optional[_Iterable[str]] = ..., nodes: _Optional[int] = ...) -> None: ...

class Metric(_message.Message):
    __slots__ = ["name", "unit", "values"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    unit: str
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, name: _Optional[str] = ..., unit: _Optional[str] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class Param(_message.Message):
    __slots__ = ["choices", "cpu_default", "default_value", "help", "max", "min", "name", "type"]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    CPU_DEFAULT_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    HELP_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    choices: _containers.RepeatedScalarFieldContainer[str]
    cpu_default: str
    default_value: str
    help: str
    max: float
    min: float
    name: str
    type: ParamType
    def __init__(self, name: _Optional[str] = ..., type: _Optional[_Union[ParamType, str]] = ..., help: _Optional[str] = ..., default_value: _Optional[str] = ..., cpu_default: _Optional[str] = ..., min: _Optional[float] = ..., max: _Optional[float] = ..., choices: _Optional[_Iterable[str]] = ...) -> None: ...

class Phase(_message.Message):
    __slots__ = ["name", "peak_bytes", "step_ns"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PEAK_BYTES_FIELD_NUMBER: _ClassVar[int]
    STEP_NS_FIELD_NUMBER: _ClassVar[int]
    name: str
    peak_bytes: int
    step_ns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., step_ns: _Optional[_Iterable[int]] = ..., peak_bytes: _Optional[int] = ...) -> None: ...

class Preparation(_message.Message):
    __slots__ = ["env", "preload", "symptoms", "warnings"]
    class EnvEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SymptomsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ENV_FIELD_NUMBER: _ClassVar[int]
    PRELOAD_FIELD_NUMBER: _ClassVar[int]
    SYMPTOMS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    env: _containers.ScalarMap[str, str]
    preload: _containers.RepeatedScalarFieldContainer[str]
    symptoms: _containers.ScalarMap[str, str]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, preload: _Optional[_Iterable[str]] = ..., env: _Optional[_Mapping[str, str]] = ..., warnings: _Optional[_Iterable[str]] = ..., symptoms: _Optional[_Mapping[str, str]] = ...) -> None: ...

class PrepareRequest(_message.Message):
    __slots__ = ["burst", "compute_percent", "memory_bytes", "options", "priority", "scratch_dir", "swap"]
    class OptionsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    BURST_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_PERCENT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_DIR_FIELD_NUMBER: _ClassVar[int]
    SWAP_FIELD_NUMBER: _ClassVar[int]
    burst: bool
    compute_percent: int
    memory_bytes: int
    options: _containers.ScalarMap[str, str]
    priority: str
    scratch_dir: str
    swap: bool
    def __init__(self, options: _Optional[_Mapping[str, str]] = ..., memory_bytes: _Optional[int] = ..., compute_percent: _Optional[int] = ..., scratch_dir: _Optional[str] = ..., priority: _Optional[str] = ..., burst: bool = ..., swap: bool = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ["scratch_dir"]
    SCRATCH_DIR_FIELD_NUMBER: _ClassVar[int]
    scratch_dir: str
    def __init__(self, scratch_dir: _Optional[str] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ["case", "cpu", "delay_ns", "steps"]
    CASE_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    DELAY_NS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    case: str
    cpu: int
    delay_ns: int
    steps: int
    def __init__(self, case: _Optional[str] = ..., steps: _Optional[int] = ..., cpu: _Optional[int] = ..., delay_ns: _Optional[int] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ["counters", "metrics", "phases", "step_ns"]
    class CountersEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    PHASES_FIELD_NUMBER: _ClassVar[int]
    STEP_NS_FIELD_NUMBER: _ClassVar[int]
    counters: _containers.ScalarMap[str, int]
    metrics: _containers.RepeatedCompositeFieldContainer[Metric]
    phases: _containers.RepeatedCompositeFieldContainer[Phase]
    step_ns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, step_ns: _Optional[_Iterable[int]] = ..., phases: _Optional[_Iterable[_Union[Phase, _Mapping]]] = ..., counters: _Optional[_Mapping[str, int]] = ..., metrics: _Optional[_Iterable[_Union[Metric, _Mapping]]] = ...) -> None: ...

class SetupRequest(_message.Message):
    __slots__ = ["device_ordinal", "job", "local_rank", "local_size", "rank", "scratch_dir", "store_address", "store_scope", "store_secret"]
    DEVICE_ORDINAL_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LOCAL_RANK_FIELD_NUMBER: _ClassVar[int]
    LOCAL_SIZE_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_DIR_FIELD_NUMBER: _ClassVar[int]
    STORE_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STORE_SCOPE_FIELD_NUMBER: _ClassVar[int]
    STORE_SECRET_FIELD_NUMBER: _ClassVar[int]
    device_ordinal: int
    job: Job
    local_rank: int
    local_size: int
    rank: int
    scratch_dir: str
    store_address: str
    store_scope: str
    store_secret: str
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., rank: _Optional[int] = ..., local_rank: _Optional[int] = ..., local_size: _Optional[int] = ..., device_ordinal: _Optional[int] = ..., scratch_dir: _Optional[str] = ..., store_address: _Optional[str] = ..., store_secret: _Optional[str] = ..., store_scope: _Optional[str] = ...) -> None: ...

class SetupResponse(_message.Message):
    __slots__ = ["work"]
    class WorkEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Work
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Work, _Mapping]] = ...) -> None: ...
    WORK_FIELD_NUMBER: _ClassVar[int]
    work: _containers.MessageMap[str, Work]
    def __init__(self, work: _Optional[_Mapping[str, Work]] = ...) -> None: ...

class TeardownRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class TeardownResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class TraceRequest(_message.Message):
    __slots__ = ["case", "clock_offset_ns", "delay_ns", "max_events", "path", "steps"]
    CASE_FIELD_NUMBER: _ClassVar[int]
    CLOCK_OFFSET_NS_FIELD_NUMBER: _ClassVar[int]
    DELAY_NS_FIELD_NUMBER: _ClassVar[int]
    MAX_EVENTS_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    case: str
    clock_offset_ns: int
    delay_ns: int
    max_events: int
    path: str
    steps: int
    def __init__(self, case: _Optional[str] = ..., steps: _Optional[int] = ..., path: _Optional[str] = ..., max_events: _Optional[int] = ..., clock_offset_ns: _Optional[int] = ..., delay_ns: _Optional[int] = ...) -> None: ...

class TraceResponse(_message.Message):
    __slots__ = ["warnings"]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class VerifyRequest(_message.Message):
    __slots__ = ["case"]
    CASE_FIELD_NUMBER: _ClassVar[int]
    case: str
    def __init__(self, case: _Optional[str] = ...) -> None: ...

class VerifyResponse(_message.Message):
    __slots__ = ["checked", "wrong", "wrong_values"]
    CHECKED_FIELD_NUMBER: _ClassVar[int]
    WRONG_FIELD_NUMBER: _ClassVar[int]
    WRONG_VALUES_FIELD_NUMBER: _ClassVar[int]
    checked: bool
    wrong: str
    wrong_values: int
    def __init__(self, checked: bool = ..., wrong: _Optional[str] = ..., wrong_values: _Optional[int] = ...) -> None: ...

class Work(_message.Message):
    __slots__ = ["flops", "precision", "recomputed_flops"]
    FLOPS_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    RECOMPUTED_FLOPS_FIELD_NUMBER: _ClassVar[int]
    flops: float
    precision: str
    recomputed_flops: float
    def __init__(self, flops: _Optional[float] = ..., recomputed_flops: _Optional[float] = ..., precision: _Optional[str] = ...) -> None: ...

class WorkloadPlan(_message.Message):
    __slots__ = ["cases", "device_bytes", "params", "skipped", "steps"]
    class ParamsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class SkippedEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CASES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_BYTES_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    cases: _containers.RepeatedScalarFieldContainer[str]
    device_bytes: int
    params: _containers.ScalarMap[str, str]
    skipped: _containers.ScalarMap[str, str]
    steps: int
    def __init__(self, params: _Optional[_Mapping[str, str]] = ..., skipped: _Optional[_Mapping[str, str]] = ..., device_bytes: _Optional[int] = ..., cases: _Optional[_Iterable[str]] = ..., steps: _Optional[int] = ...) -> None: ...

class ParamType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
