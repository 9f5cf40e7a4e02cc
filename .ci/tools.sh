# Installs and starts the programs that the ignored tests and the benchmarks use. Source it.

TARGET=$(realpath -m "${CARGO_TARGET_DIR:-target}")
JDBC=/usr/share/java/postgresql.jar
SCRATCH=$(mktemp -d)
chmod 755 "$SCRATCH"
trap 'stop_postgres; rm -rf "$SCRATCH"' EXIT

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# PostgreSQL refuses to run as root.
as_postgres() { if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi; }

postgres_bin() { ls -d /usr/lib/postgresql/*/bin/initdb 2>/dev/null | sort -V | tail -n 1 | xargs -r dirname; }

# Installing its package would also start a Prometheus server, on every interface.
unpack_promtool() {
    as_root apt-get update -qq
    (cd "$SCRATCH" && apt-get download -qq prometheus)
    mkdir -p "$TARGET"
    dpkg-deb --fsys-tarfile "$SCRATCH"/prometheus_*.deb | tar -x -C "$TARGET" ./usr/bin/promtool
}

install_tools() {
    local missing=()
    [ -n "$(postgres_bin)" ] || missing+=(postgresql)
    command -v psql >/dev/null || missing+=(postgresql-client)
    command -v chromium >/dev/null || missing+=(chromium)
    command -v prlimit >/dev/null || missing+=(util-linux)
    command -v strace >/dev/null || missing+=(strace)
    command -v javac >/dev/null || missing+=(default-jdk-headless)
    [ -e "$JDBC" ] || missing+=(libpostgresql-jdbc-java)
    command -v npm >/dev/null || missing+=(npm)
    command -v openssl >/dev/null || missing+=(openssl)
    python3 -c 'import venv, ensurepip' 2>/dev/null || missing+=(python3-venv)
    if [ ${#missing[@]} -gt 0 ]; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}"
    fi
    command -v promtool >/dev/null || [ -x "$TARGET/usr/bin/promtool" ] || unpack_promtool
    [ -x "$TARGET/venv/bin/pip" ] || python3 -m venv "$TARGET/venv"
    "$TARGET/venv/bin/pip" install --quiet --disable-pip-version-check 'psycopg[binary,pool]' \
        adbc-driver-postgresql asyncpg duckdb pandas pgcli playwright polars psycopg2-binary pyarrow pytz \
        sqlalchemy
    npm install --silent --no-audit --no-fund --prefix "$TARGET/node" pg typescript @dagrejs/dagre@3.1.5
    export NODE_PATH="$TARGET/node/node_modules" CLASSPATH="$JDBC"
    export PATH="$TARGET/venv/bin:$NODE_PATH/.bin:$TARGET/usr/bin:$PATH"
}

# Starts a scratch server on a free loopback port, and names it in HYDRALOG_TEST_POSTGRES.
start_postgres() {
    local port data="$SCRATCH/postgres"
    port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    mkdir "$data"
    [ "$(id -u)" != 0 ] || chown postgres "$data"
    as_postgres "$(postgres_bin)/initdb" -D "$data" -U postgres -A trust -E UTF8 --no-locale --lc-ctype=C.UTF-8 --no-sync >/dev/null
    as_postgres "$(postgres_bin)/pg_ctl" -D "$data" -l "$data/log" -s -w \
        -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c timezone=UTC" start
    export HYDRALOG_TEST_POSTGRES="postgres://postgres@127.0.0.1:$port/postgres"
}

stop_postgres() {
    if [ -e "$SCRATCH/postgres/postmaster.pid" ]; then
        as_postgres "$(postgres_bin)/pg_ctl" -D "$SCRATCH/postgres" -s -m immediate stop
    fi
}
