// Loaded ahead of server-everything, which would listen on every interface and has a
// tool that shows its environment.
import { Server } from "node:net";

const listen = Server.prototype.listen;

Server.prototype.listen = function (this: Server, port: string | number, ready?: () => void): Server {
  return listen.call(this, { host: "127.0.0.1", port: Number(port) }, ready);
} as typeof listen;
