"""The one dispatch point, transfers, layer caches and counters."""

from . import transfer as transfer
from .batching import (
    Later as Later,
    dispatch_later as dispatch_later,
    dispatch_runs as dispatch_runs,
)
from .control import (
    Counts as Counts,
    default_device as default_device,
    devices as devices,
    empty_cache as empty_cache,
    memory_stats as memory_stats,
    no_transfers as no_transfers,
    set_memory_limit as set_memory_limit,
    switched as switched,
    synchronize as synchronize,
    track as track,
)
from .dispatch import (
    call_keepers as call_keepers,
    check_sound as check_sound,
    check_writable as check_writable,
    copy as copy,
    dispatch as dispatch,
    find_plan as find_plan,
    find_plans as find_plans,
    is_unset as is_unset,
    mark_unset as mark_unset,
    mixed_places as mixed_places,
    packed as packed,
    read_in_step as read_in_step,
    spoil as spoil,
)
from .layer_cache import (
    CacheStats as CacheStats,
    LayerCache as LayerCache,
    cache_stats as cache_stats,
)
from .live import (
    SELF_GUARDING as SELF_GUARDING,
    guard as guard,
    host_call as host_call,
    live as live,
    refuse_replay as refuse_replay,
    self_guarding as self_guarding,
    watch as watch,
)
from .profile import profile as profile
from .transfer import check_dtype as check_dtype
from .view import Storage as Storage, View as View, allocate as allocate, scratch as scratch
