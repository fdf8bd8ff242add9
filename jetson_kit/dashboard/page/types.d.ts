// The documents that the dashboard's routes give. Times are seconds since 1970, on the board's clock.
type Point = [number, number];
type Region = number[] | Point[];
type ScorePoint = [time: number, score: number | null];
type Tone = "" | "good" | "warn" | "bad";

interface Failure {
  error: string;
  evidence?: string[];
  next?: string | null;
  /** What is wrong with each key of a form. */
  fields?: Record<string, string>;
}

interface RuleState {
  rule: string;
  question: string;
  threshold: number | null;
  when: "yes" | "no";
  region: Region;
  answer: string;
  /** Switched off, or outside its hours. */
  resting: boolean;
  score: number | null;
  reason: string;
  alert_id: string | null;
  age_s: number | null;
  lag_s: number | null;
}

interface CameraState {
  name: string;
  status: string;
  message: string | null;
  size: Point | null;
  in_browser: boolean;
  is_shared: boolean;
  rules: RuleState[];
}

interface CameraTable {
  revision: string;
  name: string;
  is_named: boolean;
  address: string;
  has_login: boolean;
  region: Region | null;
}

interface RuleTable {
  revision: string;
  name: string;
  enabled: boolean;
  alert: string | null;
  prompt: string | null;
  cameras: string[] | null;
  region: Region | null;
  threshold: number;
  when: "yes" | "no";
  for: number;
  cooldown: number;
  hours: string[] | null;
  priority: string;
  zoom: boolean;
  window: number | null;
  clues: { question: string }[];
  labels: number;
}

interface ServerState {
  state: string;
  url?: string | null;
  model?: string | null;
  detail?: string;
  restarts?: number;
  last_failure?: { time: string; summary: string; remedy: string } | null;
  plan?: {
    board: string | null;
    profile: string;
    engine: string;
    image: string | null;
    max_model_len: number | null;
    max_image_pixels: number | null;
    max_num_seqs: number | null;
    memory: Record<string, number>;
    warnings: string[];
  } | null;
}

/** Something that keeps the rules from doing their job. */
interface Fault {
  key: string;
  title: string;
  tone: Tone;
  lines: string[];
  next: string | null;
  camera: string | null;
  since: number | null;
}

interface State {
  now: number;
  /** The board's own time of day, which a rule's hours follow. */
  clock: string;
  name: string;
  can_sign_out: boolean;
  cameras: CameraState[];
  alerts: Alert[];
  faults: Fault[];
  model: { label: string; tone: Tone };
  server: ServerState;
  checks_per_s: number;
  needed_per_s: number;
  settings: {
    file: string;
    cameras: CameraTable[];
    rules: RuleTable[];
    journal: { keep_s: number; max_bytes: number } | null;
    undo: Change | null;
  };
  machine: {
    total_mib: number;
    available_mib: number;
    dashboard_mib: number;
    temperatures_c: Record<string, number>;
  };
}

/** A saved edit, which can be undone. */
interface Change {
  id: string;
  summary: string;
}

interface Alert {
  id: string;
  camera: string;
  rule: string;
  question: string;
  when: "yes" | "no";
  time: number;
  score: number | null;
  threshold: number;
  reason: string;
  late: boolean;
  picture: boolean;
  clip: boolean;
  no_clip: string | null;
  cleared: number | null;
  open: boolean;
  label: "right" | "wrong" | null;
}

interface Outage {
  camera: string | null;
  message: string;
  began: number;
  ended: number | null;
}

interface Period {
  since: number;
  until: number;
}

/** One bar of the chart. `unwatched` is a share of its time, from 0 to 1. */
interface Bar extends Period {
  alerts: number;
  unwatched: number;
}

interface Account {
  bars: Bar[];
  coverage: { camera: string; watched_s: number; period_s: number }[];
  alerts: Alert[];
  outages: Outage[];
  unlisted_outages: number;
  more: boolean;
}

/** What the history knows of, removed cameras and rules included. */
interface Known {
  cameras: string[];
  rules: string[];
  first: number | null;
}

interface Job<About, Result> {
  id: string;
  about: About;
  state: "running" | "done" | "stopped" | "failed";
  progress: { text: string; share: number | null; left_s: number | null } | null;
  result: Result | null;
  failure: Failure | null;
}

interface Found {
  camera: string;
  began: number;
  ended: number;
  score: number | null;
  picture: string | null;
}

type SearchJob = Job<
  Period & { question: string; camera: string | null; is_rule: boolean },
  { events: Found[]; count: number; unanswered: number; near_misses: Found[]; unsearched: { cameras: string[]; seconds: number; why: string }[] }
>;

interface Mistakes {
  misses: number;
  false_alerts: number;
}

interface Lesson {
  summary: string;
  samples: number;
  before: Mistakes;
  labels_needed: { should_alert: number; should_not: number };
  offer: { kind: "threshold" | "questions"; learned: string[]; cost: string; after: Mistakes; held_out: boolean } | null;
}

type LessonJob = Job<{ rule: string }, Lesson> & { is_current: boolean };

interface Candidate {
  id: string;
  camera: string;
  time: number;
  why: string;
  region: Region | null;
  should_alert: boolean | null;
}

interface Sorting {
  pictures: Candidate[];
  labelled: { alert: number; quiet: number };
  earlier: { count: number; why: string; may_fit: boolean } | null;
}

/** A part of the page that is built once, and updated in place so that it keeps the focus. */
interface Part<Data> {
  element: HTMLElement;
  update(data: Data, state: State): void;
}

interface View {
  element: HTMLElement;
  update(state: State): void;
  /** For a view that follows a change of its address without being built again. */
  navigate?(query: URLSearchParams): void;
  leave?(): void;
}
