# The agent and the shop, for the Compose and Kubernetes examples.
FROM node:22-slim
WORKDIR /app
COPY package.json .npmrc ./
RUN npm install --omit=dev --ignore-scripts --no-audit --no-fund
COPY agent.ts shop.ts ./
USER 1000:1000
CMD ["node", "agent.ts"]
