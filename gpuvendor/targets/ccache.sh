# shellcheck shell=sh
# The compiler launcher: ccache.sh CCACHE COMPILER ARGUMENT...
# In depend mode ccache believes the compiler's list of headers, which is whole only with -MD and no -MMD.
# Only such a command may take the objects of another pin.
case " $* " in
*-MMD*) shift ;;
*" -MD "*) export CCACHE_NAMESPACE="${GPUVENDOR_CCACHE_SHARED}" ;;
esac
exec "$@"
