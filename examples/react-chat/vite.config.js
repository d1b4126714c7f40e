export default {
  build: {
    chunkSizeWarningLimit: 1500,
    // The hooks are marked "use client", which matters only to server rendering.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
};
