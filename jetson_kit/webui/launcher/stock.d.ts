// What our scripts use of the package's page, for the type checker.
declare const kit: { prompt: string; maxTokens: number; maxPixels: number };
declare const sessionId: string;
declare const videoElement: HTMLVideoElement;
declare const videoOverlay: HTMLElement;
declare let isAnalysisRunning: boolean;
declare let localStream: MediaStream | null;
declare let peerConnection: RTCPeerConnection | null;
declare let selectedCameraId: string | null;
declare let websocket: WebSocket | null;
declare function applyPromptSettings(): void;
declare function connectWebSocket(): void;
declare function fetchModels(): Promise<void>;
declare function renderMarkdown(text: string): string;
declare function start(): Promise<void>;
declare function updateResultText(text: string): void;
declare function updateStatus(message: string, kind: string): void;

interface Window {
  marked?: { use(options: object): void };
  DOMPurify?: object;
  lucide?: { createIcons(): void };
}
