# shellcheck shell=bash disable=SC2034,SC2154,SC1090
# Builds one package in the steps that dkms takes, and leaves the result where dkms would.
# The variables that a dkms.conf may use have dkms's names. modcheck also sets `install_dir`, `settings_dir`, `obeyed`
# (the later BUILD_EXCLUSIVE settings that this machine's dkms knows) and `skipped` (the values of AUTOINSTALL for which
# the package is not built, as a pattern).
module=$1 module_version=$2 kernelver=$3 arch=$4
kernel_source_dir=$install_tree/$kernelver/build
kernel_config=$kernel_source_dir/.config
parallel_jobs=$(nproc)
package_dir=$dkms_tree/$module/$module_version
build_dir=$package_dir/build
base_dir=$package_dir/$kernelver/$arch
EXCLUDED=77 SKIPPED=78

fail() {
    echo "$1"
    exit "${2-1}"
}

# A dkms.conf may change the directory, exit, or use any name, so only its settings are taken from it.
read_settings() {
    local file
    for file in "$package_dir/source/dkms.conf" "$settings_dir/$module"{,"-$module_version"{,"-$kernelver"{,"-$arch"}}}.conf; do
        [[ -e $file ]] || continue
        eval "$(
            . "$file" >/dev/null
            declare -p "${!PACKAGE_@}" "${!BUILT_@}" "${!DEST_@}" "${!BUILD_EXCLUSIVE@}" MAKE MAKE_MATCH CLEAN PATCH \
                PATCH_MATCH PRE_BUILD POST_BUILD AUTOINSTALL OBSOLETE_BY 2>/dev/null | sed 's/^declare -\([^ ]*\) /declare -g -\1 /'
        )"
    done
}

# Releases are compared as text, with each number padded to three digits.
padded() { sed -E 's/[0-9]+/00&/g; s/(^|[^0-9])0*([0-9]{3})/\1\2/g' <<<"$1"; }

excludes() {
    local setting=BUILD_EXCLUSIVE_$1 option
    [[ ${!setting} ]] || return 1
    case $1 in
    KERNEL) [[ ! $kernelver =~ ${!setting} ]] ;;
    ARCH) [[ ! $arch =~ ${!setting} ]] ;;
    KERNEL_MIN) [[ $(padded "$kernelver") < $(padded "${!setting}") ]] ;;
    KERNEL_MAX) [[ $(padded "$kernelver") > $(padded "${!setting}") ]] ;;
    CONFIG)
        for option in ${!setting}; do
            if grep -Eqs "^${option#!}=[ym]" "$kernel_config"; then
                [[ $option == !* ]] && return 0
            else
                [[ $option != !* ]] && return 0
            fi
        done
        return 1
        ;;
    esac
}

# dkms passes over a script that is not executable, and goes on after one that fails.
run_script() {
    # shellcheck disable=SC2086
    [[ ! $1 || ! -x $build_dir/${1%% *} ]] || (cd "$build_dir" && exec "$build_dir/"$1)
}

echo "DKMS make.log for $module-$module_version for kernel $kernelver ($arch)"
mkdir -p "$package_dir" && ln -sfn "$source_tree/$module-$module_version" "$package_dir/source" || exit
read_settings
for setting in KERNEL ARCH $obeyed; do
    excludes "$setting" && fail "Error! Its dkms.conf has a BUILD_EXCLUSIVE setting which does not match this kernel." $EXCLUDED
done
((${#DEST_MODULE_LOCATION[@]})) || fail "dkms.conf: Error! It has no DEST_MODULE_LOCATION."
[[ $PACKAGE_NAME && $PACKAGE_VERSION ]] || fail "dkms.conf: Error! It lacks PACKAGE_NAME or PACKAGE_VERSION."
((${#BUILT_MODULE_NAME[@]})) || BUILT_MODULE_NAME=("$PACKAGE_NAME")
for index in "${!BUILT_MODULE_NAME[@]}" "${!DEST_MODULE_LOCATION[@]}"; do
    [[ ${DEST_MODULE_LOCATION[index]} =~ ^/(kernel|updates|extra) ]] ||
        fail "dkms.conf: Error! DEST_MODULE_LOCATION[$index] must begin with /kernel, /updates or /extra."
    [[ ${BUILT_MODULE_NAME[index]} && ! "${BUILT_MODULE_NAME[index]} ${DEST_MODULE_NAME[index]} " =~ \.k?o\  ]] ||
        fail "dkms.conf: Error! Module $index must have a name, without .ko or .o."
done
[[ ! $OBSOLETE_BY || $(padded "$kernelver") < $(padded "$OBSOLETE_BY") ]] || exit $EXCLUDED
[[ $skipped && $AUTOINSTALL =~ $skipped ]] && exit $SKIPPED

[[ ${MAKE_MATCH[0]} ]] && command= || command=${MAKE[0]}
for index in "${!MAKE[@]}"; do
    [[ ${MAKE_MATCH[index]} && $kernelver =~ ${MAKE_MATCH[index]} ]] && command=${MAKE[index]}
done
: "${command:=make -C $kernel_source_dir M=$build_dir}"
grep -qs '^CONFIG_CC_IS_CLANG=y' "$kernel_config" && command+=" LLVM=1"

cp -a "$package_dir/source/" "$build_dir" && cd "$build_dir" || exit
for index in "${!PATCH[@]}"; do
    [[ ${PATCH[index]} && $kernelver =~ ${PATCH_MATCH[index]:-.} ]] || continue
    patch -p1 <"patches/${PATCH[index]}" || fail "Application of patch ${PATCH[index]} failed."
done

compiler=$(sed -n 's/^CONFIG_CC_VERSION_TEXT="\([^ ]*\) .*/\1/p' "$kernel_config" 2>/dev/null)
command -v "$compiler" >/dev/null && export CC=$compiler KERNEL_CC=$compiler
run_script "$PRE_BUILD"
(eval "${CLEAN:-make -C $kernel_source_dir M=$build_dir clean}") >/dev/null 2>&1

command=${command/#make/make -j$parallel_jobs KERNELRELEASE=$kernelver}
(eval "$command") || fail "Error! Bad return status for module build on kernel: $kernelver ($arch)"

mkdir -p "$base_dir/module" "$install_dir"
for index in "${!BUILT_MODULE_NAME[@]}"; do
    name=${BUILT_MODULE_NAME[index]}
    cp "./${BUILT_MODULE_LOCATION[index]}/$name.ko" "$base_dir/module/${DEST_MODULE_NAME[index]:-$name}.ko" 2>/dev/null ||
        fail "Error! Build of $name.ko failed for: $kernelver ($arch)"
done
[[ -e Module.symvers ]] && cp Module.symvers "$base_dir/module"
run_script "$POST_BUILD"
# For the builds that follow. A file that the machine has there already is read-only.
cp "$base_dir"/module/*.ko "$install_dir" 2>/dev/null
ln -sfn "$module_version/$kernelver/$arch" "$dkms_tree/$module/kernel-$kernelver-$arch"
exit 0
