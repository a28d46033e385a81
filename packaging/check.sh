# `./dev test arm` and `./dev test packages`. ./dev sources this.

sysroot_of() { echo "$tools/$1/$1-conda-linux-gnu/sysroot"; }

# on_old_glibc ARCH PROGRAM [ARGUMENT...]
on_old_glibc() {
  local sysroot
  sysroot=$(sysroot_of "$1")
  if [[ $1 == aarch64 ]]; then
    qemu-aarch64 -L "$sysroot" "${@:2}"
  else
    "$sysroot/lib64/ld-linux-x86-64.so.2" --library-path "$sysroot/lib64:$sysroot/usr/lib64:${LD_LIBRARY_PATH:-}" "${@:2}"
  fi
}

# need_cmocka ARCH: builds it with the packages' toolchain, from the distribution's source package.
# apt gets lists of its own for that, so that the machine's settings stay as they are.
need_cmocka() {
  [[ ! -e $tools/$1-cmocka/lib/libcmocka.so ]] || return 0
  local work=$tools/cmocka-source
  if [[ ! -e $work/CMakeLists.txt ]]; then
    need xz-utils
    mkdir -p "$work/lists/partial" "$work/sources"
    for list in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
      [[ ! -f $list ]] || sed 's/^deb /deb-src /; s/^Types: deb$/Types: deb-src/' "$list" >"$work/sources/${list##*/}"
    done
    local apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/sources"
      -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
    # Another vendor's repository may have no sources, which does not matter here.
    "${apt[@]}" update || true
    (cd "$work" && "${apt[@]}" source --download-only cmocka && tar xf cmocka_*.orig.tar.xz --strip-components=1)
  fi
  cmake -S "$work" -B "$work/build-$1" -G Ninja --toolchain "$root/cmake/manylinux.cmake" -DTADWISE_ARCH="$1" \
    -DWITH_EXAMPLES=OFF --install-prefix "$tools/$1-cmocka" >/dev/null
  cmake --build "$work/build-$1" --target install >/dev/null
}

build_tests_for() {
  need qemu-user
  need_toolchain "$1"
  need_cmocka "$1"
  cmake --preset "$1" -DBUILD_TESTING=ON >/dev/null
  cmake --build "build/$1" >&2
}

# The suites that are left out take minutes under qemu, which also cannot fork a threaded program.
test_arm() {
  [[ $(uname -m) == x86_64 ]] || { echo "Skipped: the cross-compiler runs on x86-64." && return; }
  build_tests_for aarch64
  TADWISE_TEST_SHARD=3/17 run_tests aarch64 -L cpu -E 'millions|failures|threads|graphs|streaming|hostile'
}

check_c() {
  tar xf "$dist/tadwise-$version-linux-$1.tar.gz"
  local prefix=$PWD/tadwise-$version-linux-$1 flags
  local library=$prefix/lib/libtadwise.so.1
  grep -q nvrtcCompileProgram "$library" # so it has the CUDA back end
  [[ $(readelf -d "$library") != *R*PATH* ]]
  read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs tadwise)"
  "$tools/$1/bin/$1-conda-linux-gnu-gcc" -O2 "$root/examples/c/demo.c" "${flags[@]}" -lm -Wl,-rpath,"$prefix/lib" -o demo
  on_old_glibc "$1" ./demo
}

# check_wheel PYTHON: pip picks the wheel, and the tests that need no framework run on it.
check_wheel() {
  need_conda_python "$1"
  "$tools/python-$1/bin/python" -m venv "venv-$1"
  local python=$PWD/venv-$1/bin/python
  "$python" -m pip install -q numpy pytest hypothesis ml_dtypes
  "$python" -m pip install -q --no-index --only-binary :all: --find-links "$dist" tadwise
  "$python" -m pytest -q -rf -p no:cacheprovider "$root/bindings/python/tests"
  # NumPy needs a C++ runtime and zlib, and this machine's may be too new for that glibc.
  LD_LIBRARY_PATH=$tools/python-$1/lib on_old_glibc x86_64 "$python" -m pytest -q -rf -p no:cacheprovider \
    "$root"/bindings/python/tests/test_{docstrings,numpy}.py
}

check_arm_wheel() {
  local prefix=$tools/python-aarch64
  need_conda "$prefix" --platform linux-aarch64 'python 3.12.*'
  "$venv/bin/pip" install -q --target arm-packages --platform manylinux_2_28_aarch64 --python-version 3.12 \
    --only-binary :all: --find-links "$dist" "tadwise==$version" pytest
  PYTHONPATH=arm-packages on_old_glibc aarch64 "$prefix/bin/python" -m pytest -q -p no:cacheprovider \
    "$root"/bindings/python/tests/test_{docstrings,memory_order}.py
}

# Maven's own plugins come from Debian, so the only repository that it asks is ours.
check_maven() {
  need maven libmaven-compiler-plugin-java
  cp -r "$root/tests/install/maven" consumer
  cp -rL /usr/share/maven-repo plugins
  local plugin=org.apache.maven.plugins:maven-compiler-plugin
  plugin+=:$(ls plugins/org/apache/maven/plugins/maven-compiler-plugin | grep '^[0-9]' | sort -V | tail -1)
  local compile=(mvn -C -B -q -o -Daether.offline.protocols=file -Dmaven.repo.local="$PWD/plugins" -f consumer "$plugin:compile")
  cp -r "$dist/maven" damaged
  echo >>"damaged/org/tadwise/tadwise/$version/tadwise-$version.jar"
  [[ $("${compile[@]}" -Dtadwise.repository="file://$PWD/damaged" 2>&1) == *"Checksum validation failed"* ]]
  rm -rf plugins/org/tadwise
  "${compile[@]}" -Dtadwise.repository="file://$dist/maven"
}

# check_jar JDK: the JUnit tests on the class path, and then the module path and a jlink image.
check_jar() {
  need_conda "$tools/jdk-$1" "openjdk $1.*"
  local bin=$tools/jdk-$1/lib/jvm/bin jar=$dist/maven/org/tadwise/tadwise/$version/tadwise-$version.jar
  local junit
  junit=$(printf ':%s' /usr/share/java/{junit-{jupiter,platform}-*[a-z],apiguardian-api,opentest4j,picocli}.jar)
  "$bin/java" --enable-native-access=ALL-UNNAMED -cp "$jar:$root/build/all/bindings/java/tests$junit" \
    org.junit.platform.console.ConsoleLauncher --disable-ansi-colors --details summary --fail-if-no-tests -p org.tadwise
  local run=(--enable-native-access=org.tadwise -m consumer/consumer.Main)
  "$bin/java" -p "$jar:consumer/target/classes" "${run[@]}"
  if [[ -d $bin/../jmods ]]; then
    "$bin/jlink" -p "$jar:consumer/target/classes" --add-modules consumer --output "image-$1"
    "image-$1/bin/java" "${run[@]}"
  else
    echo "Skipped: jlink, since this build of JDK $1 has no modules to link."
  fi
  if (($1 >= 22)); then
    "$bin/java" --enable-native-access=ALL-UNNAMED -cp "$jar" "$root/examples/java22/Segments.java"
  fi
}

# Everything is installed and run outside the checkout.
test_packages() {
  package
  build_all tadwise_java_tests
  build_tests_for x86_64
  TADWISE_TEST_SHARD=1/3 run_tests x86_64 -L cpu -E failures
  need_python abi3audit twine
  "$venv/bin/abi3audit" --strict "$dist"/*abi3*.whl
  "$venv/bin/twine" check --strict "$dist"/*.whl "$dist/tadwise-$version.tar.gz"
  local work
  work=$(mktemp -d)
  (
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    for architecture in "${architectures[@]}"; do check_c "$architecture"; done
    for python in 3.10 3.11 3.14; do check_wheel "$python"; done
    check_arm_wheel
    check_maven
    for jdk in 17 25; do check_jar "$jdk"; done
  )
}
