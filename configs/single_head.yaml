# A loss on the finest level alone, where the planner would choose deep supervision.
network:
  head: single
