FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY thrift thrift
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgssapi-krb5-2 && rm -r /var/lib/apt/lists
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/thrift thrift
COPY --from=build /app/dist dist
ENV NODE_ENV=production HMS_CACHE_THRIFT_LISTEN=0.0.0.0:9084 HMS_CACHE_ADMIN_LISTEN=0.0.0.0:9085
# The user "node", by number so that Kubernetes can see that it is not root.
USER 1000:1000
EXPOSE 9084 9085
# A TCP check of the Thrift port holds with or without TLS, and leaves no log line.
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s CMD ["node", "-e", "net.connect(process.env.HMS_CACHE_THRIFT_LISTEN.split(':').pop(), '127.0.0.1', () => process.exit(0))"]
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["serve"]
