// console.rs serves the package's bundle under this name.
export * from "p2p-media-loader-hlsjs";
