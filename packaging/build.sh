# `./dev package`: builds everything that is handed to others, into build/dist. ./dev sources this.
#
# Each architecture's library is compiled once, against glibc 2.28, and every package holds that file.

architectures=(x86_64 aarch64)
wheel_pythons=(3.10 3.11 3.12) # the wheel for 3.12 is abi3, and serves the later versions too
tools=$root/build/tools
dist=$root/build/dist

# Prints the requirements of a pip build, one to a line.
build_requirements() { sed -n '/^\[build-system\]/,/^\]/s/^  "\(.*\)",$/\1/p' "$root/pyproject.toml"; }

# need_toolchain ARCH: installs what cmake/manylinux.cmake names.
need_toolchain() {
  [[ $(uname -m) == x86_64 ]] || { echo "The packages' compilers run on x86-64." >&2 && exit 1; }
  need "${for_library[@]}" "${for_java[@]}"
  # The CPU's loops are tuned with GCC 12, so x86-64 takes that version.
  local gcc=(12 64)
  [[ $1 == x86_64 ]] || gcc=(14 aarch64)
  need_conda "$tools/$1" "gxx_impl_linux-${gcc[1]} ${gcc[0]}.*" "sysroot_linux-${gcc[1]} 2.28.*"
  # All that this file adds to GCC's own settings is an RPATH into the conda environment.
  rm -f "$tools/$1"/lib/gcc/*/*/specs
  mkdir -p "$tools/highway"
  ln -sfn /usr/include/hwy "$tools/highway/hwy"
  if ! build_requirements | grep nvidia | cmp -s - "$tools/cuda.txt"; then
    need_python --upgrade --no-deps --target "$tools/cuda" -r <(build_requirements | grep nvidia)
    build_requirements | grep nvidia >"$tools/cuda.txt"
  fi
}

need_conda_python() { need_conda "$tools/python-$1" "python $1.*" pip libstdcxx; }

package_c() {
  local name=tadwise-$version-linux-$1
  cmake --install "build/$1" --prefix "$staging/$name" >/dev/null
  tar --create --gzip --sort=name --owner=0 --group=0 --file "$dist/$name.tar.gz" -C "$staging" "$name"
}

# Each architecture's build makes a jar with its own natives. This adds the second's to the first.
package_java() {
  local path=org/tadwise/tadwise
  mkdir -p "$dist/maven/$path"
  cp -r "build/x86_64/java/$path/$version" "$dist/maven/$path"
  jar --update --file "$dist/maven/$path/$version/tadwise-$version.jar" \
    -C build/aarch64/bindings/java/classes org/tadwise/Linux-aarch64
  cp "build/x86_64/java/$path/maven-metadata.xml" "$dist/maven/$path"
  for file in $(find "$dist/maven" -type f -printf '%P\n'); do
    for algorithm in md5 sha1 sha256 sha512; do
      "${algorithm}sum" <"$dist/maven/$file" | cut -d' ' -f1 | tr -d '\n' >"$dist/maven/$file.$algorithm"
    done
  done
}

# package_wheel ARCH PYTHON. Python's and NumPy's headers are the same for both architectures, so
# this machine's serve, and only the module's suffix and the wheel's tag have to be given.
package_wheel() {
  local python=$tools/python-$2/bin/python
  need_conda_python "$2"
  "$python" -m pip install -q -r <(build_requirements | grep -v nvidia)
  rm -rf "$staging/wheel"
  _PYTHON_HOST_PLATFORM=linux-$1 SETUPTOOLS_EXT_SUFFIX=.cpython-${2/./}-$1-linux-gnu.so \
    "$python" -m pip wheel -q --no-deps --no-build-isolation --no-cache-dir -w "$staging/wheel" "$dist/tadwise-$version.tar.gz" \
    -Ccmake.define.CMAKE_TOOLCHAIN_FILE="$root/cmake/manylinux.cmake" -Ccmake.define.TADWISE_ARCH="$1" \
    -Ccmake.define.TADWISE_LIBRARY="$(echo "$staging/tadwise-$version-linux-$1"/lib*/libtadwise.so.1)"
  # auditwheel names the oldest glibc that the wheel can run on. Its `repair` would set the tag too,
  # but only for this machine's architecture.
  local audit
  audit=$("$venv/bin/auditwheel" show "$staging"/wheel/*.whl 2>&1 | tr '\n' ' ')
  [[ $audit =~ platform\ tag:\ +\"manylinux_2_(1.|2[0-8])_$1\" ]] || { echo "$audit" >&2 && exit 1; }
  "$venv/bin/wheel" tags --remove --platform-tag "manylinux_2_28_$1" "$staging"/wheel/*.whl >/dev/null
  mv "$staging"/wheel/*.whl "$dist"
}

package() {
  local staging=$root/build/staging
  rm -rf "$dist" "$staging"
  mkdir -p "$dist" "$staging"
  need_python auditwheel wheel build scikit-build-core
  "$venv/bin/python" -m build --sdist --no-isolation --skip-dependency-check --outdir "$dist" >/dev/null
  for architecture in "${architectures[@]}"; do
    need_toolchain "$architecture"
    build "$architecture" tadwise tadwise_java
    package_c "$architecture"
    for python in "${wheel_pythons[@]}"; do package_wheel "$architecture" "$python"; done
  done
  package_java
  ls "$dist"
}
