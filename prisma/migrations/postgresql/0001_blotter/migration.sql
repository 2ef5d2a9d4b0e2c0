-- CreateTable
CREATE TABLE "Event" (
    "seq" INTEGER NOT NULL,
    "naturalKey" TEXT NOT NULL,
    "kind" TEXT NOT NULL,
    "mission" TEXT,
    "at" TEXT NOT NULL,
    "node" TEXT NOT NULL,
    "body" TEXT NOT NULL,
    "hash" TEXT NOT NULL,
    "signature" TEXT NOT NULL,

    CONSTRAINT "Event_pkey" PRIMARY KEY ("seq")
);

-- CreateTable
CREATE TABLE "Step" (
    "id" INTEGER NOT NULL,
    "mission" TEXT NOT NULL,
    "n" INTEGER NOT NULL,
    "at" TEXT NOT NULL,
    "text" TEXT NOT NULL,

    CONSTRAINT "Step_pkey" PRIMARY KEY ("id")
);

-- CreateTable
CREATE TABLE "Blob" (
    "hash" TEXT NOT NULL,
    "content" BYTEA NOT NULL,

    CONSTRAINT "Blob_pkey" PRIMARY KEY ("hash")
);

-- CreateTable
CREATE TABLE "PageLine" (
    "seq" INTEGER NOT NULL,
    "page" INTEGER NOT NULL,
    "key" TEXT NOT NULL,
    "outcome" TEXT NOT NULL,
    "reason" TEXT,
    "payee" TEXT,
    "room" TEXT,

    CONSTRAINT "PageLine_pkey" PRIMARY KEY ("seq")
);

-- CreateTable
CREATE TABLE "Mission" (
    "seq" INTEGER NOT NULL,
    "key" TEXT NOT NULL,
    "status" TEXT NOT NULL,
    "by" TEXT NOT NULL,
    "active" BOOLEAN NOT NULL,
    "search" TEXT NOT NULL,
    "state" TEXT NOT NULL,

    CONSTRAINT "Mission_pkey" PRIMARY KEY ("seq")
);

-- CreateTable
CREATE TABLE "Word" (
    "seq" INTEGER NOT NULL,
    "word" BYTEA NOT NULL,

    CONSTRAINT "Word_pkey" PRIMARY KEY ("seq","word")
);

-- CreateTable
CREATE TABLE "Provisional" (
    "seq" INTEGER NOT NULL,
    "key" TEXT NOT NULL,
    "outcome" TEXT NOT NULL,
    "reason" TEXT,
    "payee" TEXT,
    "room" TEXT,
    "parent" TEXT,
    "queues" BOOLEAN NOT NULL,
    "critic" TEXT,

    CONSTRAINT "Provisional_pkey" PRIMARY KEY ("seq")
);

-- CreateTable
CREATE TABLE "Listing" (
    "list" TEXT NOT NULL,
    "seq" INTEGER NOT NULL,
    "at" TEXT NOT NULL,

    CONSTRAINT "Listing_pkey" PRIMARY KEY ("list","seq")
);

-- CreateTable
CREATE TABLE "Tally" (
    "name" TEXT NOT NULL,
    "value" DOUBLE PRECISION NOT NULL,

    CONSTRAINT "Tally_pkey" PRIMARY KEY ("name")
);

-- CreateTable
CREATE TABLE "Lease" (
    "host" TEXT NOT NULL,
    "beat" INTEGER NOT NULL,
    "draining" BOOLEAN NOT NULL,

    CONSTRAINT "Lease_pkey" PRIMARY KEY ("host")
);

-- CreateTable
CREATE TABLE "Cursor" (
    "name" TEXT NOT NULL,
    "seq" INTEGER NOT NULL,

    CONSTRAINT "Cursor_pkey" PRIMARY KEY ("name")
);

-- CreateTable
CREATE TABLE "Answer" (
    "id" TEXT NOT NULL,
    "status" INTEGER NOT NULL,
    "body" TEXT NOT NULL,

    CONSTRAINT "Answer_pkey" PRIMARY KEY ("id")
);

-- CreateIndex
CREATE UNIQUE INDEX "Event_naturalKey_key" ON "Event"("naturalKey");

-- CreateIndex
CREATE INDEX "Event_mission_seq_idx" ON "Event"("mission", "seq");

-- CreateIndex
CREATE INDEX "Event_kind_seq_idx" ON "Event"("kind", "seq");

-- CreateIndex
CREATE UNIQUE INDEX "Step_mission_n_key" ON "Step"("mission", "n");

-- CreateIndex
CREATE INDEX "PageLine_page_seq_idx" ON "PageLine"("page", "seq");

-- CreateIndex
CREATE UNIQUE INDEX "Mission_key_key" ON "Mission"("key");

-- CreateIndex
CREATE INDEX "Mission_status_seq_idx" ON "Mission"("status", "seq");

-- CreateIndex
CREATE INDEX "Mission_by_seq_idx" ON "Mission"("by", "seq");

-- CreateIndex
CREATE INDEX "Mission_by_status_seq_idx" ON "Mission"("by", "status", "seq");

-- CreateIndex
CREATE INDEX "Mission_active_seq_idx" ON "Mission"("active", "seq");

-- CreateIndex
CREATE INDEX "Word_word_seq_idx" ON "Word"("word", "seq");

-- CreateIndex
CREATE INDEX "Provisional_outcome_seq_idx" ON "Provisional"("outcome", "seq");

-- CreateIndex
CREATE INDEX "Provisional_parent_idx" ON "Provisional"("parent");

-- CreateIndex
CREATE INDEX "Listing_list_at_idx" ON "Listing"("list", "at");
