-- AlterTable
ALTER TABLE "Mission" ADD COLUMN "landing" TEXT;
ALTER TABLE "Mission" ADD COLUMN "outcome" TEXT;

-- CreateIndex
CREATE INDEX "Mission_landing_seq_idx" ON "Mission"("landing", "seq");

-- CreateIndex
CREATE INDEX "Mission_outcome_seq_idx" ON "Mission"("outcome", "seq");

-- With no stored version, the projections are rebuilt, which fills the new columns.
DELETE FROM "ProjectionVersion";
