# An agent whose only neighbour is the gateway. See docs/docker.md.
name: toolgw-example

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  agent:
    <<: *confined
    build: ../agent
    environment:
      MCP_URL: http://toolgw:8080/shop
      MCP_TOKEN: ${AGENT_KEY:?set it in .env}
    networks: [agents]
    depends_on:
      toolgw: {condition: service_healthy}

  toolgw:
    <<: *confined
    build: ../..
    restart: unless-stopped
    environment:
      TOOLGW_CONFIG: /etc/toolgw/toolgw.yaml
      TOOLGW_SECRET: ${TOOLGW_SECRET:?set it in .env}
      REDIS_PASSWORD: ${REDIS_PASSWORD:?set it in .env}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      AGENT_KEY: ${AGENT_KEY:?set it in .env}
      SHOP_TOKEN: ${SHOP_TOKEN:?set it in .env}
    # A folder, since a mounted file misses an editor's replacing it.
    # Large uploads wait in /tmp.
    volumes: ["./config:/etc/toolgw:ro", /tmp]
    networks: [agents, tools, store]
    # Enough for the default bounds under `requests`. See docs/overload.md.
    mem_limit: 1g
    # Above the longest upstream timeout, so that writes in flight finish.
    stop_grace_period: 90s
    healthcheck:
      test: [CMD, toolgw, health]
      interval: 5s
      timeout: 5s
      start_period: 10s
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_started}     # calls do not wait for it
      shop: {condition: service_healthy}

  shop:
    <<: *confined
    build: ../agent
    command: [node, shop.ts]
    restart: unless-stopped
    environment:
      SHOP_HOST: 0.0.0.0
      PORT: "9000"
      SHOP_TOKEN: ${SHOP_TOKEN:?set it in .env}
    networks: [tools]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9000/mcp').then(() => process.exit(0))"]
      interval: 5s
      timeout: 5s
      start_period: 10s

  redis:
    <<: *confined
    image: redis:7-alpine
    user: redis
    restart: unless-stopped
    # What Redis forgets can run twice: it syncs every write, and evicts nothing.
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --maxmemory     # the gateway stops taking calls before this is reached
      - 1gb
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    networks: [store]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      start_period: 10s

  postgres:
    <<: *confined
    image: postgres:17-alpine
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolgw
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    tmpfs: ["/var/run/postgresql:mode=1777", /tmp]
    networks: [store]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, toolgw]
      interval: 5s
      timeout: 3s
      start_period: 30s

networks:
  agents: {internal: true}     # no way out, so no way to a tool on the internet either
  store: {internal: true}
  tools: {}                    # the gateway's way to the shop, and to outside APIs

volumes:
  redis:
  postgres:
